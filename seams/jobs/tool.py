"""The `job_*` tools, and `sleep`. Waiting parks the turn, so it holds no slot."""

from typing import Annotated

from pydantic import Field

from seams.domain.summaries import headline, summary_of
from seams.jobs.definition import Jobs
from seams.kernel import Config, Context
from seams.records.durations import LONGEST, Duration
from seams.records.runs import Kind, Reason
from seams.records.waits import Wait, WaitKind
from seams.spill.definition import ROOM
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import Park, ToolCall, Tools

inject = (Tools, Jobs)


def apply(ctx: Context, config: Config) -> None:
    ctx[Tools].register(ctx, tool_of(job_output), tool_of(job_list), tool_of(job_kill), tool_of(sleep))


def _deadline(call: ToolCall, seconds: float) -> float:
    return (call.started_at.timestamp() if call.started_at else call.turn.now()) + seconds


@tool(repeatable=True, parallel=True)
async def job_output(
    call: ToolCall,
    job_id: str,
    wait: Annotated[
        Annotated[bool, Field(strict=True)] | Annotated[int, Field(ge=0, le=0)] | Duration,
        Field(description="true to wait until it ends, or the seconds to wait at most"),
    ] = False,
) -> str:
    """The state and output of a background job, a subagent or an attached run."""
    run = await call.turn.ctx[Jobs].get(call.turn, job_id)
    deadline = None if isinstance(wait, int) else _deadline(call, wait.total_seconds())
    if wait and not run.state.final and (deadline is None or call.turn.now() < deadline):
        raise Park(Reason.JOB if run.kind is Kind.JOB else Reason.CHILD, Wait(WaitKind.RUN, run.id, deadline))
    return summary_of(run, ROOM - 1024)


@tool(repeatable=True, parallel=True)
async def job_list(call: ToolCall) -> str:
    """The background jobs and subagents that this session has started, latest first."""
    return "\n".join(map(headline, await call.turn.ctx[Jobs].started_by(call.turn))) or "There are none."


@tool(repeatable=True)
async def job_kill(call: ToolCall, job_id: str) -> str:
    """Stop a background job or a subagent, with all that it started."""
    run = await call.turn.ctx[Jobs].kill(call.turn, job_id)
    return headline(run) if run.state.final else f"{run.id} is being stopped."


@tool(repeatable=True)
async def sleep(call: ToolCall, seconds: Annotated[float, Field(ge=0, le=LONGEST.total_seconds())]) -> str:
    """Wait for a while, at no cost. A new message ends the wait early."""
    if call.turn.now() < (deadline := _deadline(call, seconds)):
        raise Park(Reason.SLEEP, Wait(WaitKind.TIMER, deadline=deadline))
    return f"Slept for {seconds:g} seconds."
