"""An agent gets only the file and terminal tools of its shell's world, so that all its tools see one disk."""

from collections.abc import Callable
from dataclasses import replace

from seams.kernel import Service
from seams.shell.definition import NoShell, Shells, World
from seams.tools.definition import Tool, Turn


def in_world_of(definition: type[Service], tool: Tool, useful: Callable[[Turn], bool] = bool) -> Tool:
    """The tool, offered only where the `world` of that service's provider is the shell's, and it is `useful`."""

    def fit(turn: Turn) -> Tool | None:
        world = getattr(turn.ctx.get(definition), "world", None)
        return tool if world and world is _world_of(turn) and useful(turn) else None

    return replace(tool, fit=fit)


def _world_of(turn: Turn) -> World | None:
    """With no shell to ask it is this host, unless the turn names a provider: then it is unknown."""
    if turn.ctx.get(Shells):
        try:
            return turn.shell().facts.world
        except NoShell:
            pass
    return None if turn.needs.provider else World.HOST
