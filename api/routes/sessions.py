"""Sessions, their messages and their logs."""

import asyncio
from typing import Annotated

from fastapi import Header, Query
from fastapi.responses import StreamingResponse

from seams.ledger import retention, runs, sessions
from seams.records.base import Line, Page
from seams.records.events import Event
from seams.records.options import SessionSpec, TurnSpec
from seams.records.runs import Run
from seams.records.sessions import Fork, Hit, Session, SessionOrder, UnreadMessage

from ..backend import MAX_PAGE, From, PageSize, Service, Word
from ..images import stored_images
from ..routing import router_for
from ..session_stream import stream

MAX_SEQ = 2**31 - 1

router = router_for("sessions", "/sessions")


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
        return StreamingResponse(stream(service, id, after, run_id), 200, headers, "text/event-stream")
    return await service.ledger.aread(sessions.page_of_events, id, after, limit, run_id)
