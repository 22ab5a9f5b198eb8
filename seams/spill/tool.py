"""The `spill_read` tool, and the policy that spills every tool's large result."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from seams.kernel import Config, Context, Next
from seams.records.base import storable
from seams.spill.definition import ROOM, Owner, Spill
from seams.spill.ranges import byte_range, line_range
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import AFTER, ToolCall, ToolError, ToolResult, Tools

inject = (Tools, Spill)


def apply(ctx: Context, config: Config) -> None:
    ctx[Tools].register(ctx, tool_of(spill_read))
    # Outermost, so that it also sees what other listeners add to a result.
    AFTER.on(ctx.child(priority=2**31), _spill_result)


async def _spill_result(
    both: tuple[ToolCall, ToolResult], next: Next[tuple[ToolCall, ToolResult], ToolResult]
) -> ToolResult:
    turn, result = both[0].turn, await next(both)
    writer = turn.ctx[Spill].writer(Owner(turn.run_id, turn.session_id))
    await writer.write(storable(result.text).encode())
    output = await writer.close()
    return replace(result, text=output.preview, locators=(*result.locators, *filter(None, [output.locator])))


@tool(repeatable=True, parallel=True)
async def spill_read(
    call: ToolCall,
    locator: Annotated[str, Field(description="spill://…, from a preview")],
    bytes: Annotated[str | None, Field(description="A:B, from 0, B not included")] = None,
    lines: Annotated[str | None, Field(description="A:B, from 1, both included")] = None,
    grep: Annotated[str | None, Field(description="A regular expression; matching lines come numbered")] = None,
) -> str:
    """Read part of a large output of which you were shown a preview. Give bytes, or lines, grep or both."""
    if bytes and (lines or grep):
        raise ToolError("Give bytes alone, without lines or grep.")
    spill, found = await call.turn.ctx[Spill].open(locator, call.turn.session_id), bytearray()
    if grep:
        found += await spill.grep(grep, *line_range(lines or "1:"))
    else:
        async for piece in spill.lines(*line_range(lines)) if lines else spill.read(*byte_range(bytes or ":")):
            if len(found := found + piece[: ROOM + 1]) > ROOM:
                break
    text = found.decode(errors="replace")
    if len(text.encode()) <= ROOM:
        return text or f"[Nothing {'matches' if grep else 'is there'}. The spill has {spill.size:,} bytes.]"
    fitted = text.encode()[:ROOM].decode(errors="ignore")
    return f"{fitted}\n[Cut after {ROOM:,} bytes. Ask for less, or for what follows.]"
