"""The `bash` and `pwsh` tools."""

import asyncio
import shlex
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from seams.jobs.definition import Jobs
from seams.kernel import Config, Context
from seams.records.durations import Duration, format_duration
from seams.records.options import MAX_ARGUMENT_BYTES, SandboxMode
from seams.shell.definition import Outcome, ShellNeeds, Shells
from seams.spill.definition import ROOM, Owner, Spill
from seams.tools.definition import Tool, ToolCall, ToolError, ToolResult, Tools, Turn, asks_if_unconfined

DEFAULT_TIMEOUT = timedelta(minutes=10)

inject = (Tools, Shells, Spill)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    command: str = Field(min_length=1, max_length=MAX_ARGUMENT_BYTES // 2)
    timeout: Annotated[
        Duration | None, Field(description="Seconds, or like 30m. By default 10m; none in the background")
    ] = None
    workdir: Annotated[str | None, Field(description="Relative to the working folder", max_length=4096)] = None
    background: Annotated[bool, Field(description="Start it as a durable job, and return its id at once")] = False


class ConfinedArguments(Arguments):
    escalate: Annotated[
        Literal["network", "workspace-write", "full-access"] | None,
        Field(description="More than the sandbox gives, for this call alone. A person must approve it"),
    ] = None
    justification: Annotated[
        str | None, Field(description="Why it must be escalated, for that person", max_length=2000)
    ] = None


def apply(ctx: Context, config: Config) -> None:
    ctx[Tools].register(ctx, _tool("bash"), _tool("pwsh"))


def _tool(language: str) -> Tool:
    description = (
        f"Run a {language} command and return its output. Each call has a fresh shell and no input. "
        "Whatever a foreground command leaves running is ended, so use background for servers and long work."
    )

    async def run(call: ToolCall, arguments: Arguments) -> ToolResult:
        return await _run(language, call, arguments)

    def fit(turn: Turn) -> Tool:
        shell = turn.ctx[Shells].route(turn.ctx, replace(turn.command_needs, shell=language))
        confined = shell.facts.sandbox_mode is not None and not turn.unconfined
        sandboxed = f"{description} It runs in a sandbox, where .git/config and .git/hooks are read-only."
        return replace(tool, description=sandboxed, arguments=ConfinedArguments) if confined else tool

    tool = Tool(
        language, description, Arguments, run, ToolResult, fit=fit, asks=_asks, keyed=_in_background, counts_as="bash"
    )
    return tool


def _in_background(call: ToolCall) -> bool:
    return ConfinedArguments.model_validate(call.arguments).background


def _asks(call: ToolCall) -> str | None:
    if wanted := call.arguments.get("escalate"):
        return (
            f"The agent asks for {wanted} for this command: {call.arguments.get('justification') or 'no reason given'}"
        )
    return asks_if_unconfined(call)


def _needs(language: str, turn: Turn, arguments: Arguments) -> ShellNeeds:
    needs = replace(turn.command_needs, shell=language)
    match arguments.escalate if isinstance(arguments, ConfinedArguments) else None:
        case None:
            return needs
        case "network":
            return replace(needs, network=True, hosts=None)
        case "full-access":
            return needs.unconfined()
        case mode:
            return replace(needs, sandbox=SandboxMode(mode))


def _line(language: str, arguments: Arguments) -> str:
    """The shell itself changes folder: so the folder that a confined command may write to stays the workspace."""
    if "\0" in arguments.command + (arguments.workdir or ""):
        raise ToolError("A command cannot hold a NUL character.")
    if not arguments.workdir:
        return arguments.command
    if language == "bash":
        return f"cd -- {shlex.quote(arguments.workdir)} || exit; {arguments.command}"
    path = f"[Text.Encoding]::UTF8.GetString([Convert]::FromHexString('{arguments.workdir.encode().hex()}'))"
    return f"Set-Location -LiteralPath ({path}) -ErrorAction Stop; {arguments.command}"


async def _run(language: str, call: ToolCall, arguments: Arguments) -> ToolResult:
    turn, line = call.turn, _line(language, arguments)
    needs, spec = _needs(language, turn, arguments), await turn.command(line)
    if arguments.background:
        options: dict[str, Any] = {"command": line, "timeout": arguments.timeout} | vars(needs)
        job_id = await turn.ctx[Jobs].start(call, options)
        return ToolResult(f"Started the job {job_id}. You will be told when it ends, or wait for it with job_output.")
    timeout = arguments.timeout or DEFAULT_TIMEOUT
    spec = replace(spec, sandbox=needs.sandbox, network=needs.network, hosts=needs.hosts, timeout=timeout)
    writer = turn.ctx[Spill].writer(Owner(turn.run_id, turn.session_id), ROOM)
    try:
        outcome = (
            await turn.ctx[Shells].route(turn.ctx, needs).run(spec, lambda chunk: writer.write(chunk.data))
        ).outcome
    except asyncio.CancelledError:
        outcome = Outcome(cancelled=True)
    output, remarks = await writer.close(), _remarks(outcome, timeout, isinstance(arguments, ConfinedArguments))
    text = "\n".join(filter(None, [output.preview.removesuffix("\n") if remarks else output.preview, *remarks]))
    return ToolResult(
        text or "[No output. Exit code 0.]", outcome.exit_code != 0, tuple(filter(None, [output.locator]))
    )


def _remarks(outcome: Outcome, timeout: timedelta, can_escalate: bool) -> list[str]:
    remarks = []
    if outcome.timed_out:
        remarks.append(f"[Timed out after {format_duration(timeout)}. Give it longer, or run it in the background.]")
    elif outcome.cancelled or outcome.lost or outcome.unconfirmed:
        remarks.append("[Outcome unknown: the command was stopped before it finished. Check before you run it again.]")
    elif outcome.signal:
        remarks.append(f"[Ended by signal {outcome.signal}.]")
    elif outcome.exit_code:
        remarks.append(f"[Exit code {outcome.exit_code}.]")
    if outcome.denied:
        remarks.append(f"[The sandbox refused this.{' If it is needed, ask with escalate.' * can_escalate}]")
    return remarks
