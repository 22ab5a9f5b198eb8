"""Seams as an MCP server, over stdio or streamable HTTP. It keeps no state, so any API process answers any request."""

import json
from functools import cache
from importlib.metadata import version
from ssl import SSLContext
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from seams.client import AsyncClient
from seams.client.transport import AsyncTransport
from seams.errors import NotFound, SeamsError
from seams.mcp.server_tools import INSTRUCTIONS, OFFERS

_VERSION = version("seams-fleet")
_TOOLS = [
    types.Tool(
        name=name,
        description=(schema := offer.model_json_schema()).pop("description"),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=offer.reads),
    )
    for name, offer in OFFERS.items()
]


def _server(client: AsyncClient) -> Server[Any]:
    async def list_tools(ctx: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=_TOOLS)

    async def call_tool(ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if params.name not in OFFERS:
                raise NotFound(f"There is no tool {params.name!r:.80}, only: {', '.join(OFFERS)}.")
            result = await OFFERS[params.name].parse(params.arguments or {}).perform(client)
        except SeamsError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        if isinstance(result, str):
            return types.CallToolResult(content=[types.TextContent(text=result)])
        text = json.dumps(result, ensure_ascii=False)
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)

    facts: dict[str, Any] = {"version": _VERSION, "instructions": INSTRUCTIONS}
    return Server("seams", **facts, on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio() -> None:
    async with AsyncClient() as client, stdio_server() as (reader, writer):
        server = _server(client)
        await server.run(reader, writer, server.create_initialization_options())


@cache
def _own_client(trust: SSLContext | None) -> type[AsyncClient]:
    class Unproxied(AsyncTransport):
        def __init__(self, *_: object) -> None:
            super().__init__(None, trust)

    class OwnClient(AsyncClient):
        _transport = Unproxied

    return OwnClient


async def answer_http(token: str, trust: SSLContext | None, scope: Any, receive: Any, send: Any) -> None:
    """Answer one ASGI request, by way of the API at the address on which it came in. With `trust`, that speaks TLS."""
    host, port = scope["server"]
    url = f"{'https' if trust else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    async with _own_client(trust)(url, token, patience=0) as client:
        manager = StreamableHTTPSessionManager(
            _server(client), stateless=True, json_response=True, json_cancel_on_disconnect=True
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)
