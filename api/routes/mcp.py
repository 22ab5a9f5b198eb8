"""`/mcp`. Its tools call this same API with the caller's own token, so they can do nothing that the caller cannot."""

import asyncio
from importlib import import_module

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from seams.errors import NotFound, Unauthorized


class Endpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        # A browser's sign-in passes the gate without a token, and a client with none would take the service's own.
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthorized("MCP needs a token. Send the header `Authorization: Bearer TOKEN`.")
        try:
            # The SDK takes a second to load, and most services never need it.
            serving = await asyncio.to_thread(import_module, "seams.mcp.server")
        except ModuleNotFoundError:
            raise NotFound("This service has no MCP server. Install the extra `mcp` beside its API.") from None
        await serving.answer_http(token, getattr(scope["app"].state, "own_trust", None), scope, receive, send)
