"""A session's events from the ledger, and the pieces of its answers from the broker, as one stream in their order."""

import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from seams.errors import NotFound, Unavailable
from seams.ledger import Tx, runs, sessions
from seams.records.base import Page
from seams.records.events import Delta, Event, ModelAnswered
from seams.records.notices import Channel, Notice

from .backend import Backend

KEEP_ALIVE = 10.0
MAX_UNSENT_DELTAS = 1000
STREAM_EVENTS, STREAM_BYTES = 50, 64 * 2**10
"""What a stream reads at once, and so holds for a client that has stopped reading."""


class _Piece(NamedTuple):
    after: int
    """The event that it follows, or 0 if its worker does not say."""
    data: str


class _Pieces:
    """Those that are heard and not yet sent. The broker may give one before the events that it follows, or after its
    whole answer."""

    def __init__(self) -> None:
        self.unsent: deque[_Piece] = deque(maxlen=MAX_UNSENT_DELTAS)
        self._answered = 0

    def hear(self, data: str) -> None:
        after = 0
        with suppress(ValidationError):
            after = Delta.model_validate_json(data).after or 0
        self.unsent.append(_Piece(after, data))

    def among(self, events: list[Event], read_to: int) -> list[str]:
        """The events, and in their places the pieces that follow none later than `read_to`."""
        parts = []
        for event in events:
            parts += self._take(event.seq - 1)
            parts.append(f"id: {event.seq}\nevent: {event.type}\ndata: {event.model_dump_json()}\n\n")
            if event.type == ModelAnswered.type:
                self._answered = event.seq
        return parts + self._take(read_to)

    def _take(self, through: int) -> list[str]:
        taken = []
        while self.unsent and self.unsent[0].after <= through:
            taken.append(self.unsent.popleft())
        return [f"event: delta\ndata: {data}\n\n" for after, data in taken if not 0 < after < self._answered]


def _news(tx: Tx, id: str, after: int, run_id: str | None) -> tuple[bool, Page[Event]]:
    # In this order: a turn that is seen to have ended has all its events in the log.
    try:
        over = runs.get(tx, run_id).state.final if run_id else not sessions.find(tx, id)
    except NotFound:
        over = True
    return over, sessions.page_of_events(tx, id, after, STREAM_EVENTS, run_id, STREAM_BYTES)


def _ask_for_recap(tx: Tx, id: str) -> list[Notice]:
    """Only its worker has the beginning of an answer that is under way."""
    session = sessions.find(tx, id)
    turn = runs.find(tx, session.turn_id) if session and session.turn_id else None
    return [Notice(Channel.WORKER, turn.worker_id, turn.id)] if turn and turn.worker_id else []


async def stream(service: Backend, id: str, after: int, run_id: str | None) -> AsyncIterator[str]:
    pieces, read_to = _Pieces(), after
    logged, caught_up, looked_at, spoke_at = True, False, 0.0, time.monotonic()

    def on_notice(notice: Notice) -> None:
        nonlocal logged
        if notice.channel is Channel.SESSION:
            logged = True
        elif not run_id or run_id in notice.data:
            pieces.hear(notice.data)
        bell.ring()

    with service.bell(id) as bell:
        async with service.listener.following(id, on_notice):
            yield ": open\n\n"
            while True:
                heard_of = max((piece.after for piece in pieces.unsent), default=0)
                over, page = False, Page[Event](items=[])
                if logged or not pieces.unsent or heard_of > read_to or time.monotonic() - looked_at > 2:
                    logged, looked_at = False, time.monotonic()
                    with suppress(Unavailable):
                        over, page = await service.ledger.aread(_news, id, after, run_id)
                        after = page.items[-1].seq if page.items else after
                        read_to = after if page.cursor else max(read_to, after, heard_of)
                parts = pieces.among(page.items, read_to)
                if parts or time.monotonic() - spoke_at > KEEP_ALIVE:
                    spoke_at = time.monotonic()
                    yield "".join(parts) or ": alive\n\n"
                if page.cursor:
                    logged = True
                elif over:
                    return
                else:
                    if not caught_up:
                        with suppress(Unavailable):
                            service.ledger.announce(await service.ledger.aread(_ask_for_recap, id))
                            caught_up = True
                    await bell.wait()
