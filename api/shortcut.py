"""The way past FastAPI for the two requests that every job makes: its submission, and the wait for its result.

Routing, dependencies and serializing took a third of the API's time for them. The routes' own functions do the work
here too. Whatever is unusual about a request, such as a mistake in it, sends it the ordinary way.
"""

import re
from collections.abc import Awaitable

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from seams.errors import SeamsError
from seams.records.options import JobSpec
from seams.records.runs import Run

from .backend import Backend, origin_of
from .problems import problem
from .routes.runs import create_job, get_run

_RUN, _WAIT = re.compile(r"/api/v1/runs/(run_[a-z2-7]{16})"), re.compile(rb"(?:wait=([\w.]{1,30}))?")


class Shortcut:
    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app, self._backend = app, backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._answer(scope) if scope["type"] == "http" else None
        except SeamsError as error:
            answer = problem(error.status, str(error))
        await (answer or self._app)(scope, receive, send)

    async def _answer(self, scope: Scope) -> Response | None:
        method, path, query = scope["method"], scope["path"], scope["query_string"]
        if (method, path, query) == ("POST", "/api/v1/jobs", b""):
            try:
                spec = JobSpec.model_validate(scope["state"]["body"])
            except ValidationError:
                return None
            return await _json(create_job(spec, await origin_of(Request(scope)), self._backend), 201)
        if method == "GET" and (run := _RUN.fullmatch(path)) and (wait := _WAIT.fullmatch(query)):
            return await _json(get_run(run[1], self._backend, (wait[1] or b"").decode()), 200)
        return None


async def _json(run: Awaitable[Run], status: int) -> Response:
    return Response((await run).model_dump_json(), status, media_type="application/json")
