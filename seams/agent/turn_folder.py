"""When a turn takes a snapshot of its session's own folder, whichever driver makes its moves."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from seams.errors import SeamsError, Unavailable
from seams.kernel import Context
from seams.ledger import snapshots
from seams.ledger.runs import RunRow
from seams.ledger.snapshots import Sighting
from seams.records.events import Fact, ToolFinished
from seams.shell.definition import World
from seams.tools.definition import Tools, Turn
from seams.workspace.own_folder import OwnFolder

LAST_LOOK_WITHIN = 3.0


class TurnFolder:
    def __init__(self, root: Context, run: RunRow) -> None:
        self.folder = OwnFolder(root, run, lambda: self._leaving)
        self._entering = asyncio.Lock()
        self._entered = self._touched = self._written = self._leaving = False

    @classmethod
    def of(cls, root: Context, run: RunRow) -> "TurnFolder | None":
        return cls(root, run) if snapshots.is_own(run.spec.get("workspace")) else None

    async def enter(self) -> bool:
        """False if it is on another volume."""
        async with self._entering:
            self._entered = self._entered or await self.folder.enter()
        return self._entered

    def touch(self) -> None:
        """Something other than a tool, such as a check or a hook, may write to it before the next commit."""
        self._touched = True

    def stop_waiting(self) -> None:
        """The turn is leaving this worker, so a store that is down is no longer waited for."""
        self._leaving = True

    async def look(self, turn: Turn, facts: Sequence[Fact]) -> Sighting | None:
        """For the commit of those facts."""
        if not self._entered or not (self._touched or any(_may_have_written(turn, fact) for fact in facts)):
            return None
        self._touched, self._written = False, True
        try:
            return await self.folder.look(_is_remote(turn))
        except Unavailable:
            raise asyncio.CancelledError from None  # a result is never logged without its snapshot

    async def last_look(self, turn: Turn) -> Sighting | None:
        """As the turn parks or ends, for what a terminal or a call that was stopped has written.

        No result depends on it, so it does not hold up a turn that was told to leave.
        """
        if self._entered and (self._touched or self._written):
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(LAST_LOOK_WITHIN if self._leaving else None):
                    return await self.folder.look(_is_remote(turn))
        return None


def _may_have_written(turn: Turn, fact: Fact) -> bool:
    """A tool that is safe both beside others and to repeat only reads."""
    if not isinstance(fact, ToolFinished):
        return False
    tool = turn.ctx[Tools].visible(turn.ctx).get(fact.tool)
    return not (tool and tool.parallel and tool.repeatable)


def _is_remote(turn: Turn) -> bool:
    with suppress(SeamsError):
        return turn.shell().facts.world is World.REMOTE
    return False
