"""The `web_fetch` tool, for an agent that has `hosts`."""

import asyncio
from dataclasses import replace
from functools import cache

import httpcore
from pydantic import BaseModel, ConfigDict, Field

from seams.kernel import Config, Context
from seams.network.fetch import MAX_PAGE_BYTES, fetch
from seams.runtime.host import Host
from seams.runtime.tls import trusting
from seams.tools.definition import Tool, ToolCall, ToolResult, Tools, Turn

inject = (Tools, Host)

DESCRIPTION = "Fetch a web page, as Markdown, or any other text. It reaches only these hosts: "


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(min_length=1, max_length=8192, description="With http:// or https://")


def apply(ctx: Context, config: Config) -> None:
    authority = ctx[Host].settings.ca_file
    tls = cache(lambda: trusting(authority) if authority else httpcore.default_ssl_context())

    async def run(call: ToolCall, arguments: Arguments) -> ToolResult:
        page = await fetch(arguments.url, call.turn.needs.hosts or (), await asyncio.to_thread(tls))
        failed = page.status >= 300
        parts = [f"[{page.url} answered with the status {page.status}.]"] * failed
        parts += [f"[Redirected to {page.url}]"] * (page.redirected and not failed)
        parts += [page.text.rstrip() or "[The page has no text.]"]
        parts += [f"[Cut: only the first {MAX_PAGE_BYTES >> 20} MiB of the page were read.]"] * page.cut
        return ToolResult("\n".join(parts), is_error=failed)

    def fit(turn: Turn) -> Tool | None:
        return replace(tool, description=DESCRIPTION + ", ".join(turn.needs.hosts)) if turn.needs.hosts else None

    tool = Tool("web_fetch", DESCRIPTION, Arguments, run, ToolResult, parallel=True, repeatable=True, fit=fit)
    ctx[Tools].register(ctx.child(priority=-(2**31)), tool)  # a plugin's own tool of this name comes first
