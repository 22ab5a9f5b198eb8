"""Running one call: from the model's raw arguments, through the three waterfalls, to a result that it can read."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from seams.domain.tool_schemas import under_own_names
from seams.errors import SeamsError, explain
from seams.records.base import storable
from seams.records.messages import ToolSchema
from seams.records.schemas import mismatch, parse_json
from seams.records.sessions import is_question
from seams.tools.definition import (
    AFTER,
    AROUND,
    BEFORE,
    Allow,
    Ask,
    Deny,
    Park,
    Ruling,
    Tool,
    ToolCall,
    ToolError,
    ToolResult,
)

log = logging.getLogger(__name__)

MAX_ARGUMENTS = 2 * 2**20


def schema_of(tool: Tool) -> ToolSchema:
    return ToolSchema(name=tool.name, description=tool.description, parameters=tool.parameters)


def parse_arguments(raw: str) -> dict[str, Any]:
    if len(raw) > MAX_ARGUMENTS:
        raise ToolError(f"The arguments are larger than {MAX_ARGUMENTS >> 20} MiB. Do this in smaller parts.")
    try:
        arguments = parse_json(raw) if raw.strip() else {}
    except ValueError as error:
        raise ToolError(f"The arguments are not valid JSON: {error}. Nothing was run.") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Nothing was run.")
    return arguments


def find_tool(tools: Mapping[str, Tool], name: str) -> Tool:
    if name not in tools:
        raise ToolError(f"There is no tool {name!r:.100}. The tools are: {', '.join(tools) or 'none'}.")
    return tools[name]


def validated(tool: Tool, arguments: dict[str, Any]) -> Any:
    if isinstance(tool.arguments, dict):
        arguments = under_own_names(tool.arguments, arguments)
        if wrong := mismatch(tool.arguments, arguments):
            raise ToolError(f"Bad arguments: {wrong}")
        return arguments
    try:
        return tool.arguments.model_validate(arguments)
    except ValidationError as error:
        raise ToolError(f"Bad arguments: {explain(error)}") from None


async def rule(tool: Tool, call: ToolCall, must_ask: str | None) -> Ruling:
    """A listener may change the arguments, deny or ask. None can lift the agent's or the tool's own need to ask."""

    async def allow(call: ToolCall) -> Ruling:
        return Allow(call)

    try:
        ruling = await BEFORE(call.turn.ctx, call, allow)
    except Park:
        raise
    except Exception as error:
        return Deny(f"a policy could not decide: {_told(call, error)}")
    if isinstance(ruling, Deny):
        return ruling
    call = replace(call, arguments=ruling.call.arguments)
    validated(tool, call.arguments)
    if (own := tool.asks(call) if tool.asks else None) and is_question(call.name, call.arguments, own):
        return Ask(call, own)  # to be asked is all that it does, so there is nothing more to approve
    prompts = [ruling.prompt if isinstance(ruling, Ask) else None, own, must_ask]
    return Ask(call, " ".join(filter(None, prompts))) if any(prompts) else Allow(call)


async def execute(tool: Tool, call: ToolCall) -> ToolResult:
    """Raises only `Park`, unless its own task is cancelled."""

    async def body(call: ToolCall) -> ToolResult:
        output = await tool.run(call, validated(tool, call.arguments))
        return output if isinstance(output, ToolResult) else ToolResult(tool.render(output))

    try:
        return await AROUND(call.turn.ctx, call, body)
    except Park:
        raise
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # It came from something that the tool awaited. Left without a result, a repeatable call would run for ever.
        return ToolResult("The tool's work was cancelled before it finished.", is_error=True)
    except (Exception, SystemExit) as error:
        return ToolResult(_told(call, error), is_error=True)


async def conclude(call: ToolCall, result: ToolResult) -> ToolResult:
    async def keep(both: tuple[ToolCall, ToolResult]) -> ToolResult:
        return both[1]

    try:
        result = await AFTER(call.turn.ctx, (call, result), keep)
    except Exception as error:
        result = ToolResult(f"The tool ran, but its result could not be handled: {_told(call, error):.1000}", True)
    return replace(result, text=storable(result.text))


def _told(call: ToolCall, error: BaseException) -> str:
    if isinstance(error, SeamsError):
        return str(error)
    log.warning("The tool %s raised, in %s", call.name, call.turn.run_id, exc_info=error)
    return f"{type(error).__name__}: {error}"
