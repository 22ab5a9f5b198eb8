"""What every request passes first: its token, and the limits on its body. Nothing is read before the token is known."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from fastapi.routing import RouteContext, iter_route_contexts
from starlette.requests import HTTPConnection
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seams.errors import InvalidInput, SeamsError, TooLarge, Unauthorized, Unavailable
from seams.records.schemas import parse_json

from .access import authorize, is_open
from .backend import Backend
from .callers import Caller, Callers
from .problems import problem

MAX_BODY = 8 * 2**20
RECHECK_SECONDS = 1.0
_TAKES_BYTES = "/api/v1/uploads/"


class _Revoked(Exception):
    """It breaks a stream off. The client resumes, and is told why."""


class Gate:
    def __init__(
        self, app: ASGIApp, backend: Backend, routes: Sequence[BaseRoute], scopes: Mapping[str, list[str]]
    ) -> None:
        self._app, self._backend, self._callers = app, backend, Callers(backend)
        self._included, self._scopes = routes, scopes

    @cached_property
    def _routes(self) -> list[RouteContext]:
        return list(iter_route_contexts(self._included))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_open(scope["path"]):
            return await self._app(scope, receive, send)
        try:
            state = scope.setdefault("state", {})
            caller = state["caller"] = await self._identify(scope)
            authorize(caller, self._routes, self._scopes, scope)
            self._backend.reached()
            if (body := await read_body(receive)) is None:
                return None
            state["body"] = None if scope["path"].startswith(_TAKES_BYTES) else parse_body(body)
        except SeamsError as error:
            return await problem(error.status, str(error))(scope, receive, send)
        # Any other body is JSON, so one sent without saying so, as `curl -d` does, is understood too.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        try:
            with suppress(_Revoked):
                return await self._app(scope, replay, self._while_valid(scope, send))
        except asyncio.CancelledError:
            if not state.get("answering"):  # uvicorn would say 500, which no client tries again
                await problem(503, "The API is stopping. Try again.")(scope, receive, send)
            raise

    async def _identify(self, scope: Scope) -> Caller:
        try:
            return await self._callers.identify(HTTPConnection(scope))
        except Unavailable:
            # The ledger's own message names its host, which is not for a caller who is still unknown.
            raise Unavailable("The ledger is unavailable, so this token cannot be checked. Try again.") from None

    def _while_valid(self, scope: Scope, send: Send) -> Send:
        """A stream may outlast its token."""
        checked_at = time.monotonic()

        async def checking(message: Message) -> None:
            nonlocal checked_at
            scope["state"]["answering"] = True
            if message.get("more_body") and time.monotonic() - checked_at > RECHECK_SECONDS:
                try:
                    await self._identify(scope)
                except Unauthorized:
                    raise _Revoked from None
                except Unavailable:
                    pass
                checked_at = time.monotonic()
            await send(message)

        return checking


async def read_body(receive: Receive) -> bytes | None:
    """None if the caller hung up first. What had come by then may look whole, as no inputs or a shorter piece."""
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise TooLarge(f"A request's body may have {MAX_BODY >> 20} MiB. Put large input in a file.")
        if not message.get("more_body"):
            return bytes(body)


def parse_body(body: bytes) -> Any:
    try:
        return parse_json(body.decode("utf-8-sig")) if body else None
    except ValueError as error:
        raise InvalidInput(f"The body is not usable JSON: {error}") from None
