"""Tools that the tests give to agents. It is loaded as a user's plugin is, by its path."""

import asyncio
from pathlib import Path

from seams import tool
from seams.errors import SeamsError
from seams.storage.definition import Storage
from seams.tools.definition import ToolCall


@tool(repeatable=True)
async def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"


@tool
def emit(text: str, times: int = 1, surrogate: bool = False) -> str:
    """Return a text."""
    return text * times + "\ud800" * surrogate


@tool
async def explode() -> str:
    """Fail."""
    raise SeamsError("It blew up")


@tool(repeatable=True)
async def abandon() -> None:
    """Wait for something that has been cancelled."""
    (future := asyncio.Future()).cancel()
    await future


@tool(parallel=True)
async def meet(mine: str, theirs: str) -> str:
    """Make one file, and wait for another."""
    Path(mine).touch()
    while not Path(theirs).exists():
        await asyncio.sleep(0.01)
    return "met"


@tool
async def count(call: ToolCall) -> int:
    """Count the calls of this tool, on all workers."""
    domain = call.turn.ctx[Storage].domain("counter")
    await domain.put("calls", (await domain.get("calls") or 0) + 1)
    return await domain.get("calls")
