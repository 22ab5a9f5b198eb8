"""Putting a model's trouble in the ledger while it lasts. A request that goes well writes nothing."""

import asyncio
from contextlib import suppress

from seams.agent.turn import AgentTurn
from seams.errors import SeamsError
from seams.ledger import Ledger, sessions
from seams.ledger.runs import Claim
from seams.records.runs import ModelTrouble


class TroubleNotes:
    """The request does not wait for a note, and a note that cannot be written does not fail it."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._latest: ModelTrouble | None = None
        self._writing: asyncio.Task[None] | None = None

    def __call__(self, trouble: ModelTrouble | None) -> None:
        if trouble != self._latest:
            self._latest = trouble
            self._writing = asyncio.create_task(self._write(self._writing, trouble))

    async def written(self) -> None:
        if self._writing:
            await self._writing

    async def _write(self, earlier: asyncio.Task[None] | None, trouble: ModelTrouble | None) -> None:
        if earlier:
            await earlier
        with suppress(SeamsError):
            claim = Claim(self._turn.run_id, self._turn.epoch)
            await self._turn.ctx[Ledger].awrite(sessions.note_trouble, claim, trouble)
