"""The `agent` plugin. Its row's id names the agent, and the rows under its `plugins` apply to it alone."""

from seams.agent.definition import Agent, AgentConfig, Agents
from seams.kernel import Context

inject = (Agents,)
scoped = True
Config = AgentConfig


def apply(ctx: Context, config: AgentConfig) -> None:
    ctx[Agents].add(Agent(ctx.id, ctx, config))
