"""The `terminal_*` tools."""

from datetime import timedelta
from signal import Signals
from typing import Annotated, Literal

from pydantic import Field

from seams.kernel import Context
from seams.records.hosts import common_hosts
from seams.sandbox.definition import Confinement
from seams.terminal.definition import Terminal, Terminals
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import ToolCall, ToolError, Tools, asks_if_unconfined
from seams.tools.worlds import in_world_of

inject = (Tools, Terminals)

MAX_WAIT_SECONDS = 300
MAX_SEND_CHARACTERS = 64 * 1024

Typed = Annotated[str, Field(max_length=MAX_SEND_CHARACTERS)]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="The longest to wait for output, in seconds")]
Expect = Annotated[str | None, Field(description="Wait for this text, such as a prompt, instead of a pause")]


def _find(call: ToolCall, terminal_id: str) -> Terminal:
    for terminal in call.turn.ctx[Terminals].of(call.turn.session_id):
        if terminal.id == terminal_id:
            return terminal
    raise ToolError(
        f"The terminal {terminal_id:.40} is gone. A terminal lives on one worker: it ends when it is closed or idle, "
        "when that worker restarts, and is out of reach when the turn moves to another. Open a new one."
    )


async def _show(terminal: Terminal, wait: float, expect: str | None = None) -> str:
    screen = await terminal.read(timedelta(seconds=wait), expect)
    parts = [f"[{screen.dropped} bytes of earlier output were dropped.]"] if screen.dropped else []
    parts.append(screen.text or "[No new output.]")
    if outcome := screen.outcome:
        how = f"signal {outcome.signal}" if outcome.signal else f"exit code {outcome.exit_code}"
        parts.append(f"[The terminal has ended{'' if outcome.lost else f' with {how}'}.]")
        await terminal.close()
    return "\n".join(parts)


@tool(asks=asks_if_unconfined, counts_as="bash")
async def terminal_open(call: ToolCall, command: Typed = "", wait: Wait = 5, expect: Expect = None) -> str:
    """Open an interactive bash in a real terminal, and type `command` if given.

    For a REPL, a debugger or a program that prompts. For any other command, use bash.
    """
    terminal = await call.turn.ctx[Terminals].open(call.turn.session_id, await call.turn.command(command))
    opened = f"Opened the terminal {terminal.id}."
    return f"{opened}\n{await _show(terminal, wait, expect)}" if command else opened


@tool(asks=asks_if_unconfined, counts_as="bash")
async def terminal_send(
    call: ToolCall, terminal_id: str, text: Typed, enter: bool = True, wait: Wait = 5, expect: Expect = None
) -> str:
    """Type text into a terminal, press Enter unless `enter` is false, and return the new output."""
    terminal = _find(call, terminal_id)
    needs = call.turn.command_needs
    has, may = terminal.confinement, Confinement(needs.sandbox, terminal.confinement.workspace, needs.network)
    more_hosts = not may.online and not {*(has.hosts or ())} <= {*(common_hosts(has.hosts, needs.hosts or ()) or ())}
    if has.mode.within(may.mode) is not has.mode or has.online > may.online or more_hosts:
        raise ToolError("That terminal was opened with less confinement than this turn has. Open a new one.")
    await terminal.send(text + ("\n" if enter else ""))
    return await _show(terminal, wait, expect)


@tool(repeatable=True)
async def terminal_read(call: ToolCall, terminal_id: str, wait: Wait = 5, expect: Expect = None) -> str:
    """Return what a terminal has printed since it was last read."""
    return await _show(_find(call, terminal_id), wait, expect)


@tool
async def terminal_signal(
    call: ToolCall, terminal_id: str, signal: Literal["INT", "TERM", "KILL", "HUP", "QUIT", "TSTP"] = "INT"
) -> str:
    """Signal the program in a terminal's foreground. INT is Ctrl-C."""
    terminal = _find(call, terminal_id)
    await terminal.signal(Signals[f"SIG{signal}"])
    return await _show(terminal, 1)


@tool(repeatable=True)
async def terminal_close(call: ToolCall, terminal_id: str) -> str:
    """Close a terminal, and end all that runs in it."""
    await _find(call, terminal_id).close()
    return f"Closed the terminal {terminal_id}."


@tool(repeatable=True, parallel=True)
async def terminal_list(call: ToolCall) -> str:
    """List this session's terminals."""
    terminals = call.turn.ctx[Terminals].of(call.turn.session_id)
    rows = [f"{each.id} {'ended' if each.outcome else 'running'} {each.command or 'bash'!r:.100}" for each in terminals]
    return "\n".join(rows) or "No terminal is open."


def apply(ctx: Context, config: object) -> None:
    tools = (terminal_open, terminal_send, terminal_read, terminal_signal, terminal_close, terminal_list)
    ctx[Tools].register(ctx, *(in_world_of(Terminals, tool_of(each)) for each in tools))
