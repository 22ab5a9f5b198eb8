"""Errors, as the problem documents of RFC 9457."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from seams.errors import SeamsError, explain_problems
from seams.records.base import Record, storable


class Problem(Record):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause and, where there is one, the remedy."""


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status, {}) | (headers or {})
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=storable(detail))
    return JSONResponse(document.model_dump(), status, headers, "application/problem+json")


def _place(found: Mapping[str, Any]) -> list[str | int]:
    """A parameter goes by its name alone, also where it can be repeated."""
    source, *place = found["loc"]
    if not place and found["type"] == "missing":
        return [source]
    return list(place if source == "body" else place[:1])


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(SeamsError)
    async def explained(_: Request, error: SeamsError) -> JSONResponse:
        return problem(error.status, str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return problem(422, explain_problems([each | {"loc": _place(each)} for each in error.errors()]))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> JSONResponse:
        detail = f"{error.detail}: {request.method} {request.url.path:.200}. The routes are listed at /openapi.json."
        return problem(error.status_code, detail, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> JSONResponse:
        return problem(500, f"Seams broke on this request ({type(error).__name__}). The API's log has the details.")
