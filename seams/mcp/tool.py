"""The `mcp` plugin: offers the tools of one server."""

import re
from collections import Counter
from hashlib import sha256
from typing import Any

import mcp_types as types

from seams.agent.definition import Agents, Prompts
from seams.agent.rights import matches
from seams.errors import SeamsError
from seams.kernel import Context, Disposer, Plugin, Row
from seams.mcp.connection import Server
from seams.mcp.replies import FAULT, OUTPUT_SCHEMA
from seams.mcp.results import result_of
from seams.mcp.transport import ServerConfig
from seams.tools.definition import Tool, ToolCall, ToolError, ToolResult, Tools, Turn

MAX_NAME = 64
MAX_DESCRIPTION = 8000

inject = (Tools,)
Config = ServerConfig


def tool_names(server: str, tools: list[str]) -> dict[str, str]:
    """Names that models accept. One that is too long, or the same as another once cleaned, ends in a hash."""
    full = {tool: f"mcp__{server}__{tool}" for tool in tools}
    names = {tool: re.sub(r"[^A-Za-z0-9_-]", "_", name) for tool, name in full.items()}
    uses = Counter(names.values())
    for tool, name in names.items():
        if len(name) > MAX_NAME or (uses[name] > 1 and name != full[tool]):
            names[tool] = f"{name[: MAX_NAME - 9]}_{sha256(ascii(full[tool]).encode()).hexdigest()[:8]}"
    return names


def _cut(text: str) -> str:
    return text if len(text) <= MAX_DESCRIPTION else f"{text[:MAX_DESCRIPTION]}\n[The rest was cut.]"


def _adopt(server: Server, name: str, listed: types.Tool) -> Tool:
    async def run(call: ToolCall, arguments: dict[str, Any]) -> ToolResult:
        return result_of(await server.call(listed.name, arguments), (listed.meta or {}).get(OUTPUT_SCHEMA))

    if fault := (listed.meta or {}).get(FAULT):
        raise ValueError(fault)
    hints = listed.annotations or types.ToolAnnotations()
    harmless, description = bool(hints.read_only_hint), _cut(listed.description or listed.title or listed.name)
    repeatable = harmless or bool(hints.idempotent_hint)
    tool = Tool(name, description, listed.input_schema, run, parallel=harmless, repeatable=repeatable)
    try:
        tool.parameters  # noqa: B018 (so that it fails here, if it does, and not in each request)
    except (TypeError, AttributeError, RecursionError):
        raise ValueError("its schema has a $ref to something that is no schema") from None
    return tool


async def apply(ctx: Context, config: ServerConfig) -> None:
    name = config.name or ctx.id
    registered: list[Disposer] = []
    names: list[str] = []
    faults: list[str] = []

    async def offer(listed: list[types.Tool]) -> None:
        tools = {tool.name: tool for tool in listed}
        if unknown := [tool for tool in config.tools or () if tool not in tools and not registered]:
            raise ToolError(f"it has no tool {unknown[0]!r}, which `tools` names; it has {', '.join(tools)}")
        while registered:
            await registered.pop()()
        names[:], faults[:] = [], []
        for tool, offered in tool_names(name, list(tools)).items():
            if config.tools is None or tool in config.tools:
                names.append(offered)
                try:
                    registered.append(ctx[Tools].add(ctx, offered, _adopt(server, offered, tools[tool])))
                except (ValueError, SeamsError) as error:
                    faults.append(f"Its tool {tool} cannot be used: {error}")
                    registered.append(ctx.warn(f"The tool {tool!r} of the MCP server '{name}' is left out: {error}"))

    async def section(turn: Turn) -> str | None:
        """For the agents that may use one of its tools."""
        agent, told = turn.ctx[Agents].get(turn.agent), "\n".join(filter(None, [server.instructions, *faults]))
        wanted = agent and any(matches(each, agent.config.tools) for each in names)
        return f"About the MCP server '{name}':\n{_cut(told)}" if told and wanted else None

    def add_section(ctx: Context, config: object) -> None:
        ctx[Prompts].add(ctx, f"mcp-{ctx.id}", section)

    server = Server(name, config, offer)
    ctx.effect(server.close)
    await server.connect()
    ctx.mount(Row(ctx.id, Plugin("mcp-section", add_section, (Prompts, Agents)), priority=-ctx.rank[0]))
