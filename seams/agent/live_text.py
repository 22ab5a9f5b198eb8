"""An answer on its way to whoever watches the session."""

import asyncio
from typing import Any

from seams.agent.turn import AgentTurn
from seams.ledger import Ledger
from seams.llm.definition import BlockDelta, BlockStart, LlmChunk
from seams.records.events import Delta
from seams.records.notices import Channel, Notice

DELTA_EVERY = 0.05


class LiveText:
    """Sends an answer's text out as it comes, a few notices a second."""

    def __init__(self, turn: AgentTurn) -> None:
        self._turn = turn
        self._kinds: dict[int, Any] = {}
        self._parts: dict[Any, list[str]] = {}
        self._unsent: list[Delta] = []
        self._timer: asyncio.TimerHandle | None = None
        self._recap = False
        turn.on_new_watcher = self._ask_for_recap

    @property
    def text(self) -> str:
        """Of the answer that is under way."""
        return "".join(self._parts.get("text", ()))

    def __call__(self, chunk: LlmChunk) -> None:
        if isinstance(chunk, BlockStart):
            if chunk.index == 0 and self._kinds:
                self._parts.clear()
                self._unsent.append(Delta(run_id=self._turn.run_id, kind="restart"))
                self._flush_soon()
            self._kinds[chunk.index] = chunk.type
        elif isinstance(chunk, BlockDelta) and (kind := self._kinds.get(chunk.index)) in ("text", "reasoning"):
            self.add(kind, chunk.text)

    def add(self, kind: Any, text: str) -> None:
        if self._unsent and self._unsent[-1].kind == kind:
            self._unsent[-1].text += text
        else:
            before = None if kind in self._parts else ""
            self._unsent.append(Delta(run_id=self._turn.run_id, kind=kind, text=text, before=before))
        self._parts.setdefault(kind, []).append(text)
        self._flush_soon()

    def close_answer(self) -> None:
        """It goes into the log, and what is added from here on is another."""
        self._recap = False
        self.flush()
        self._kinds, self._parts = {}, {}

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            for kind, parts in self._parts.items() if self._recap else ():
                self._unsent.append(Delta(run_id=self._turn.run_id, kind=kind, before="".join(parts)))
            for delta in self._unsent:
                delta.after = self._turn.last_seq()
            notices = [Notice(Channel.DELTA, self._turn.session_id, delta.model_dump_json()) for delta in self._unsent]
            self._turn.ctx[Ledger].announce(notices)
        self._unsent, self._timer, self._recap = [], None, False

    def _ask_for_recap(self) -> None:
        if self._parts:
            self._recap = True
            self._flush_soon()

    def _flush_soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(DELTA_EVERY, self.flush)
