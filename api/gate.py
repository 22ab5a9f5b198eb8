"""What every request passes first: its token, and the limits on its body. Nothing is read before the token is known."""

import hmac
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seams.errors import InvalidInput, SeamsError, TooLarge, Unauthorized, Unavailable
from seams.records.schemas import parse_json

from .backend import Backend
from .problems import problem

MAX_BODY = 8 * 2**20
OPEN = {"/healthz", "/readyz"}


class Gate:
    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app, self._backend = app, backend
        self._token = (backend.settings.token or backend.settings.home.token()).encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN:
            return await self._app(scope, receive, send)
        try:
            state = scope.setdefault("state", {})
            state["principal"] = self._authenticate(Headers(scope=scope))
            if not self._backend.ready:
                raise Unavailable(f"The ledger at {self._backend.ledger.url} has not been reached yet. Check it.")
            body = await _read(receive)
            state["body"] = _parse(body)
        except SeamsError as error:
            return await problem(error.status, str(error))(scope, receive, send)
        # Every body is JSON, so one sent without saying so, as `curl -d` does, is understood too.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _authenticate(self, headers: Headers) -> str:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("This needs a token. Send the header `Authorization: Bearer TOKEN`, or set SEAMS_TOKEN.")
        if not hmac.compare_digest(token.strip().encode(), self._token):
            raise Unauthorized("The service does not know this token. Check SEAMS_TOKEN.")
        return "admin"


async def _read(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise TooLarge(f"A request's body may have {MAX_BODY >> 20} MiB. Put large input in a file.")
        if not message.get("more_body"):
            return bytes(body)


def _parse(body: bytes) -> Any:
    try:
        return parse_json(body.decode("utf-8-sig")) if body else None
    except ValueError as error:
        raise InvalidInput(f"The body is not usable JSON: {error}") from None
