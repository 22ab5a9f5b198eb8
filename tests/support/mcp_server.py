"""A small MCP server: over stdio, or over streamable HTTP on the port that it is given."""

import asyncio
import os
import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test")


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def environment() -> str:
    return " ".join(os.environ)


@server.tool()
def die() -> str:
    print("out of luck", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool(structured_output=False)
def say(size: int) -> str:
    return "x" * size


@server.tool()
async def hang() -> str:
    return await asyncio.sleep(60, "")


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(pid, name="grown")
    await ctx.notify_tools_changed()
    return "grown"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
