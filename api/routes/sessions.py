"""Sessions, their messages and their logs."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from seams.errors import NotFound, Unavailable
from seams.ledger import Tx, retention, runs, sessions
from seams.records.base import Line, Page
from seams.records.events import Delta, Event, ModelAnswered
from seams.records.notices import Channel, Notice
from seams.records.options import SessionSpec, TurnSpec
from seams.records.runs import Run
from seams.records.sessions import Fork, Hit, Session, SessionOrder, UnreadMessage

from ..backend import MAX_PAGE, Backend, From, PageSize, Service, Word
from ..images import stored_images

KEEP_ALIVE = 10.0
MAX_UNSENT_DELTAS = 1000
STREAM_EVENTS, STREAM_BYTES = 50, 64 * 2**10
"""What a stream reads at once, and so holds for a client that has stopped reading."""
MAX_SEQ = 2**31 - 1

router = APIRouter(prefix="/sessions", tags=["sessions"])


@router.post("", status_code=201)
async def create_session(origin: From, service: Service, spec: SessionSpec | None = None) -> Session:
    return sessions.present(await service.ledger.awrite(sessions.open_session, spec or SessionSpec(), origin))


@router.get("")
async def list_sessions(
    service: Service, limit: PageSize = 50, cursor: Word = None, order: SessionOrder = "created"
) -> Page[Session]:
    """The newest first, or with `order=active` the last active."""
    return await service.ledger.aread(sessions.page, limit, cursor, order)


@router.get("/search")
async def search_sessions(service: Service, q: Word = None, limit: PageSize = 50, cursor: Word = None) -> Page[Hit]:
    """Messages and tools' results that hold all the words of `q`, latest first. A word's start will do."""
    return await service.ledger.aread(sessions.search, q or "", limit, cursor)


@router.post("/rebuild")
async def rebuild_projections(service: Service) -> dict[str, int]:
    """Derive each session's usage, title and search index from its log again."""
    count, cursor = 0, None
    while True:
        rows, cursor = await service.ledger.aread(sessions.rows_page, MAX_PAGE, cursor)
        for row in rows:
            await service.ledger.awrite(sessions.rebuild, row.id)
            await asyncio.sleep(0.002)  # so that other writers get their turn at SQLite
        count += len(rows)
        if cursor is None:
            return {"sessions": count}


@router.get("/{id}")
async def get_session(id: str, service: Service) -> Session:
    return await service.ledger.aread(sessions.show, id)


@router.delete("/{id}", status_code=204)
async def delete_session(id: str, service: Service) -> None:
    await service.ledger.awrite(retention.remove_session, id)


@router.post("/{id}/fork", status_code=201)
async def fork_session(id: str, origin: From, service: Service, fork: Fork | None = None) -> Session:
    fork = fork or Fork()
    return sessions.present(await service.ledger.awrite(sessions.fork, id, fork.seq, origin, fork.files))


@router.post("/{id}/messages", status_code=201)
async def send_message(id: str, spec: TurnSpec, origin: From, service: Service) -> Run:
    """Returns the turn that will read it."""
    service.allow(spec.webhook)
    async with stored_images(service, spec):
        turn = await service.ledger.awrite(sessions.send_message, id, spec, origin)
    return await service.ledger.aread(runs.show, turn)


@router.get("/{id}/unread")
async def list_unread(id: str, service: Service) -> Page[UnreadMessage]:
    """The messages that its agent has not read: dropped, steering, then queued."""
    return await service.ledger.aread(sessions.unread_messages, id)


@router.delete("/{id}/unread/{message_id}", status_code=204)
async def withdraw_message(id: str, message_id: Line, origin: From, service: Service) -> None:
    """No model is ever sent it. The turn of a queued message is cancelled."""
    await service.ledger.awrite(sessions.withdraw, id, message_id, origin)


@router.get("/{id}/events", response_model=Page[Event], responses={200: {"content": {"text/event-stream": {}}}})
async def list_events(
    id: str,
    service: Service,
    after: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
    cursor: Annotated[int, Query(ge=0, le=MAX_SEQ)] = 0,
    limit: PageSize = MAX_PAGE,
    run_id: Word = None,
    accept: Annotated[str, Header()] = "",
    last_event_id: Annotated[int, Header(ge=0, le=MAX_SEQ)] = 0,
) -> Page[Event] | StreamingResponse:
    """A page, or with `Accept: text/event-stream` a live stream. With `run_id`, one turn's, until that has ended."""
    id, after = await service.ledger.aread(sessions.resolve, id), max(after, cursor, last_event_id)
    run_id = run_id and await service.ledger.aread(runs.resolve, run_id)
    if "text/event-stream" in accept:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(_stream(service, id, after, run_id), 200, headers, "text/event-stream")
    return await service.ledger.aread(sessions.page_of_events, id, after, limit, run_id)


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


def _overtaken(delta: str, answered: int) -> bool:
    """The ledger may give a whole answer before the broker gives its last pieces."""
    with suppress(ValidationError):
        return (Delta.model_validate_json(delta).after or answered) < answered
    return False


async def _stream(service: Backend, id: str, after: int, run_id: str | None) -> AsyncIterator[str]:
    deltas: deque[str] = deque(maxlen=MAX_UNSENT_DELTAS)
    answered = 0
    logged, caught_up, looked_at, spoke_at = True, False, 0.0, time.monotonic()

    def on_notice(notice: Notice) -> None:
        nonlocal logged
        if notice.channel is Channel.SESSION:
            logged = True
        elif not run_id or run_id in notice.data:
            deltas.append(notice.data)
        bell.ring()

    with service.bell(id) as bell:
        async with service.listener.following(id, on_notice):
            yield ": open\n\n"
            while True:
                heard = (deltas.popleft() for _ in range(len(deltas)))
                parts = [f"event: delta\ndata: {each}\n\n" for each in heard if not _overtaken(each, answered)]
                over, page = False, Page[Event](items=[])
                if logged or not parts or time.monotonic() - looked_at > 2:
                    logged, looked_at = False, time.monotonic()
                    with suppress(Unavailable):
                        over, page = await service.ledger.aread(_news, id, after, run_id)
                new = page.items
                answered = max([answered, *(each.seq for each in new if each.type == ModelAnswered.type)])
                parts += [f"id: {each.seq}\nevent: {each.type}\ndata: {each.model_dump_json()}\n\n" for each in new]
                if parts or time.monotonic() - spoke_at > KEEP_ALIVE:
                    after, spoke_at = new[-1].seq if new else after, time.monotonic()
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
