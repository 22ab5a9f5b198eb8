"""An agent gets only the file and terminal tools of its shell's world, so that all its tools see one disk."""

from seams.shell.definition import NoShell, Shells, World
from seams.tools.definition import Turn


def world_of(turn: Turn) -> World | None:
    """With no shell to ask it is this host, unless the turn names a provider: then it is unknown."""
    if turn.ctx.get(Shells):
        try:
            return turn.shell().facts.world
        except NoShell:
            pass
    return None if turn.needs.provider else World.HOST
