"""The plugin that provides the registry of agents."""

from seams.agent.definition import Agents
from seams.kernel import Config, Context


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Agents, Agents())
