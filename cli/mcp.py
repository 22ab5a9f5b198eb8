"""Seams as an MCP server, for a harness that starts one as a process."""

import asyncio

import click

from seams.errors import SeamsError

from .terminal import examples


@click.command(epilog=examples("claude mcp add seams -- seams mcp", "SEAMS_URL=http://fleet:7326 seams mcp"))
def mcp() -> None:
    """Serve jobs, agents and schedules as MCP tools, on stdio."""
    try:
        from seams.mcp.server import serve_stdio
    except ModuleNotFoundError:
        raise SeamsError("`seams mcp` needs the extra `mcp`. Install seams-fleet[mcp].") from None
    asyncio.run(serve_stdio())
