"""The `subagent` and `session_search` tools."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from seams import kernel
from seams.agent.definition import Agents
from seams.domain.summaries import headline
from seams.jobs.definition import Jobs
from seams.records.runs import Reason, State
from seams.records.waits import Wait, WaitKind
from seams.sessions.definition import Sessions
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import BEFORE, Park, Tool, ToolCall, ToolError, ToolResult, Tools, Turn

HITS = 20

inject = (Tools, Sessions, Jobs, Agents)


class Config(kernel.Config):
    max_depth: int = Field(default=3, ge=0, le=8)
    """How many generations of subagents a session may have."""
    search: Literal["off", "agent", "all"] = "agent"
    """Whose sessions `session_search` reads: those of the same agent, or of all."""


def apply(ctx: kernel.Context, config: Config) -> None:
    @tool(repeatable=True, parallel=True)
    async def session_search(
        call: ToolCall, query: Annotated[str, Field(description="Words that must all occur")]
    ) -> str:
        """Search what was said in this session and in earlier ones, also where it has since been summarised."""
        hits = await call.turn.ctx[Sessions].search(
            query, call.turn.agent if config.search == "agent" else None, HITS + 1
        )
        others = [hit for hit in hits if (hit.session_id, hit.seq) != (call.turn.session_id, call.step)][:HITS]
        lines = [f"{hit.session_id} #{hit.seq} {hit.time:%Y-%m-%d %H:%M} {hit.type}: {hit.snippet}" for hit in others]
        return "\n".join(lines) or "Nothing matches."

    def fit(turn: Turn) -> Tool | None:
        agents = filter(None, map(ctx[Agents].get, ctx[Agents].names()))
        choices = "".join(f"\n- {each.name}: {each.config.description}" for each in agents if each.config.description)
        described = replace(plain, description=f"{plain.description} The agents:{choices}") if choices else plain
        return described if turn.depth < config.max_depth else None

    plain = tool_of(subagent)
    ctx[Tools].register(ctx, replace(plain, fit=fit), *([] if config.search == "off" else [tool_of(session_search)]))


@tool(repeatable=True, parallel=True)
async def subagent(
    call: ToolCall,
    prompt: Annotated[str, Field(description="The whole task: it sees nothing of this conversation")],
    agent: Annotated[str | None, Field(description="By default, one like you")] = None,
) -> ToolResult:
    """Hand a task to another agent, in the same folder, and get its answer. Several calls at once run side by side."""
    ctx, agent = call.turn.ctx, agent or call.turn.agent
    if (preset := ctx[Agents].get(agent)) is None:
        raise ToolError(f"There is no agent {agent!r:.100}. The agents are: {', '.join(ctx[Agents].names())}.")
    if not all(policy in BEFORE.listeners(preset.ctx) for policy in BEFORE.listeners(ctx)):
        raise ToolError(f"The agent {agent!r} is not bound by your policies, so it cannot work for you. Omit `agent`.")
    child = await ctx[Jobs].get(call.turn, await ctx[Sessions].start_child(call, agent, prompt))
    if not child.state.final:
        raise Park(Reason.CHILD, Wait(WaitKind.RUN, child.id))
    if child.state is State.SUCCEEDED:
        return ToolResult(child.answer or "")
    return ToolResult("\n".join(filter(None, [headline(child), child.error, child.answer])), is_error=True)
