"""The `mcp` plugin: offers the tools of one server."""

import json
import logging
import re
from collections import Counter
from hashlib import sha256
from typing import Any

import mcp_types as types

from seams.kernel import Context, Disposer
from seams.mcp.connection import Server
from seams.mcp.transport import ServerConfig
from seams.records.schemas import check_schema
from seams.tools.definition import Tool, ToolCall, ToolError, ToolResult, Tools

log = logging.getLogger(__name__)

MAX_NAME = 64
MAX_DESCRIPTION = 8000
MAX_SCHEMA = 100_000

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


def text_of(result: types.CallToolResult) -> str:
    parts = []
    for content in result.content:
        shown = content.resource if isinstance(content, types.EmbeddedResource) else content
        if isinstance(shown, types.TextContent | types.TextResourceContents):
            parts.append(shown.text)
        elif isinstance(shown, types.ResourceLink):
            parts.append(f"[resource {shown.name}: {shown.uri}]")
        else:
            parts.append(f"[{shown.mime_type or 'binary'} content, which cannot be shown]")
    if result.structured_content is not None and not any(each.type == "text" for each in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _adopt(server: Server, name: str, listed: types.Tool) -> Tool:
    async def run(call: ToolCall, arguments: dict[str, Any]) -> ToolResult:
        result = await server.call(listed.name, arguments)
        return ToolResult(text_of(result), result.is_error)

    # A schema that a model's provider refuses would fail every request, and with it every other tool.
    schema = {"type": "object", "properties": {}} | listed.input_schema
    check_schema(schema)
    if len(json.dumps(schema)) > MAX_SCHEMA:
        raise ValueError(f"its schema is over {MAX_SCHEMA:,} characters")
    hints = listed.annotations or types.ToolAnnotations()
    harmless = bool(hints.read_only_hint)
    description = (listed.description or listed.title or listed.name)[:MAX_DESCRIPTION]
    return Tool(name, description, schema, run, parallel=harmless, repeatable=harmless or bool(hints.idempotent_hint))


async def apply(ctx: Context, config: ServerConfig) -> None:
    name = config.name or ctx.id
    registered: list[Disposer] = []

    async def offer(listed: list[types.Tool]) -> None:
        tools = {tool.name: tool for tool in listed}
        if unknown := [tool for tool in config.tools or () if tool not in tools and not registered]:
            raise ToolError(f"it has no tool {unknown[0]!r}, which `tools` names; it has {', '.join(tools)}")
        while registered:
            await registered.pop()()
        for tool, offered in tool_names(name, list(tools)).items():
            if config.tools is None or tool in config.tools:
                try:
                    registered.append(ctx[Tools].add(ctx, offered, _adopt(server, offered, tools[tool])))
                except ValueError as error:
                    log.warning("The tool %r of the MCP server '%s' is left out: %s", tool, name, error)

    server = Server(name, config, offer)
    ctx.effect(server.close)
    await server.connect()
