"""What the routes work with, and the parameters that they share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Query, Request
from fastapi.routing import iter_route_contexts
from pydantic import AfterValidator
from starlette.routing import BaseRoute

from seams.broker.listener import Bell, Listener
from seams.domain.canonical_options import canonical
from seams.errors import InvalidInput, Unavailable
from seams.ledger import Ledger, Origin
from seams.records.base import without_nul
from seams.records.notices import Channel
from seams.records.webhooks import Webhook, refusal
from seams.runtime.settings import Settings
from seams.spill.definition import Spill, SpillStore
from seams.spill.read_ahead import ReadAhead

MAX_PAGE = 500
MAX_HEADER = 500
ORIGIN_HEADERS = ("idempotency-key", "idempotency-fingerprint")


@dataclass
class Backend:
    settings: Settings
    ledger: Ledger
    listener: Listener
    store: SpillStore
    spill: Spill
    ahead: ReadAhead
    ready: bool = False
    """The ledger has been reached, and is up to date."""

    def reached(self) -> Ledger:
        if not self.ready:
            raise Unavailable(f"The ledger at {self.ledger.url} has not been reached yet. Check it.")
        return self.ledger

    def allow(self, *webhooks: Webhook | None) -> None:
        for webhook in filter(None, webhooks):
            if refused := refusal(webhook.url, self.settings.webhook_hosts):
                raise InvalidInput(f"webhook: {refused}")

    @contextmanager
    def bell(self, key: str, *channels: Channel) -> Iterator[Bell]:
        """Take it before reading what it is about, so that no change falls between the two."""
        bell = Bell(self.listener)
        with ExitStack() as stack:
            for channel in channels:
                stack.enter_context(self.listener.on(channel, key, bell.ring))
            yield bell


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


def _header(request: Request, name: str) -> str:
    if len(value := request.headers.get(name, "")) > MAX_HEADER:
        raise InvalidInput(f"{name}: String should have at most {MAX_HEADER} characters")
    return value


async def origin_of(request: Request) -> Origin:
    """It reads its two headers itself: FastAPI's way took a tenth of the API's time for a job."""
    asks = partial(Origin, request.state.caller.name, admin="admin" in request.state.caller.scopes)
    idempotency_key, idempotency_fingerprint = (_header(request, name) for name in ORIGIN_HEADERS)
    if not idempotency_key:
        return asks()
    # The CLI adds the caller's folder and variables, which differ between shells without making another request.
    path, body = request.scope["path"], request.state.body
    if idempotency_fingerprint:
        return asks(idempotency_key, f"{path}\n{idempotency_fingerprint}")
    meant = body if path.endswith("/runs") or "/signals/" in path else canonical(body)  # values are not options
    return asks(idempotency_key, *(f"{path}\n{json.dumps(each, sort_keys=True)}" for each in (meant, body)))


Service = Annotated[Backend, Depends(_backend)]
From = Annotated[Origin, Depends(origin_of)]
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Word = Annotated[str | None, Query(max_length=1000), AfterValidator(lambda text: text and without_nul(text))]


def with_origin_headers(document: dict[str, Any], routes: Sequence[BaseRoute]) -> dict[str, Any]:
    """The OpenAPI document, with those headers on each operation that reads them."""
    reading = {
        route.name
        for route in iter_route_contexts(routes)
        if any(each.call is origin_of for each in getattr(getattr(route, "dependant", None), "dependencies", ()))
    }
    schema = {"anyOf": [{"type": "string", "maxLength": MAX_HEADER}, {"type": "null"}]}
    headers = [{"name": name, "in": "header", "required": False, "schema": schema} for name in ORIGIN_HEADERS]
    for operations in document["paths"].values():
        for operation in operations.values():
            if operation["operationId"] in reading and headers[0] not in operation.setdefault("parameters", []):
                operation["parameters"] += headers
    return document
