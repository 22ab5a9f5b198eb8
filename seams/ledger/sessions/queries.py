"""Sessions, their inboxes, and what each family of sessions may read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Row, bindparam, delete, exists, insert, literal, select, update

from seams.errors import NotFound
from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, RunRow, fence_beside
from seams.ledger.runs.tables import grants, runs
from seams.ledger.sessions.tables import inbox, sessions
from seams.records.events import UserSaid, steers
from seams.records.ids import RunId, SessionId
from seams.records.sessions import SessionOrder


@dataclass(slots=True)
class SessionRow:
    id: SessionId
    family: SessionId
    agent: str
    created_at: float
    updated_at: float
    key: str | None = None
    title: str | None = None
    workspace: str | None = None
    cwd: str | None = None
    volume: str | None = None
    parent_id: SessionId | None = None
    forked_from: SessionId | None = None
    depth: int = 0
    turn_id: RunId | None = None
    seq: int = 0
    history_from: int = 1
    """The first event that the model is still sent. Earlier ones have been compacted."""
    wakeups: int = 0
    """Turns in a row that no person asked for."""
    usage: dict[str, Any] = field(default_factory=dict)
    bounds: dict[str, Any] = field(default_factory=dict)
    """Of a child: the rights of its parent, which it cannot exceed."""


_THAT = sessions.c.id == bindparam("session")
_GET = Compiled(select(sessions).where(_THAT))
_LOCK = Compiled(select(sessions.c.id).where(_THAT).with_for_update(), unread=True)
_UPDATE = Compiled(update(sessions).where(_THAT))
_UNREAD = Compiled(select(inbox).where(inbox.c.session_id == bindparam("session")).order_by(inbox.c.id))
_OF_TURN = Compiled(
    select(
        runs,
        exists().where(inbox.c.session_id == sessions.c.id).label("has_unread"),
        *(each.label(f"its_{each.name}") for each in sessions.columns),
    )
    .join(sessions, sessions.c.id == runs.c.session_id)
    .where(runs.c.id == bindparam("run"))
    .with_for_update(of=runs)
)
_COLUMNS = sessions.columns.keys()


def add(tx: Tx, session: SessionRow) -> bool:
    """False if its key is taken."""
    return tx.add(sessions, **{column: getattr(session, column) for column in _COLUMNS})


def add_all(tx: Tx, new: Sequence[SessionRow], readable: Iterable[str]) -> None:
    """Sessions without keys, which may all read the same runs."""
    tx(insert(sessions), [{column: getattr(session, column) for column in _COLUMNS} for session in new])
    if rows := [{"family": session.family, "subject": subject} for subject in set(readable) for session in new]:
        tx(insert(grants), rows)


def change(tx: Tx, session: SessionRow, **values: Any) -> None:
    tx(_UPDATE, values | {"session": session.id})
    for name, value in values.items():
        setattr(session, name, value)


def find(tx: Tx, id: str) -> SessionRow | None:
    row = tx(_GET, {"session": id}).first()
    return SessionRow(**row._asdict()) if row else None


def find_by_key(tx: Tx, key: str) -> SessionId | None:
    id: SessionId | None = tx(select(sessions.c.id).where(sessions.c.key == key)).scalar()
    return id


def resolve(tx: Tx, given: str) -> SessionId:
    return SessionId(paging.resolve(tx, sessions, "ses", "session", given))


def get(tx: Tx, id: str | None) -> SessionRow:
    if session := find(tx, id or ""):
        return session
    raise NotFound(f"There is no session {id!r}.")


def lock(tx: Tx, id: str) -> SessionRow:
    """Lock the session's whole family."""
    session = get(tx, id)
    if not tx.postgres:
        return session
    tx(_LOCK, {"session": session.family})
    return get(tx, id)


def fence(tx: Tx, held: Claim) -> tuple[RunRow, SessionRow, bool]:
    """A worker's turn, its session, and whether that has unread messages."""
    run, (has_unread, *values) = fence_beside(tx, held, _OF_TURN)
    return run, SessionRow(**dict(zip(_COLUMNS, values, strict=True))), has_unread


def family_of(tx: Tx, family: str) -> list[SessionRow]:
    query = select(sessions).where(sessions.c.family == family).order_by(sessions.c.depth)
    return [SessionRow(**row._mapping) for row in tx(query)]


def usage_of_subagents(tx: Tx, families: Iterable[str]) -> Sequence[Row[*tuple[Any, ...]]]:
    """Each one's id, parent and usage, with children before their parents."""
    query = select(*sessions.c["id", "parent_id", "usage"]).where(sessions.c.family.in_(families), sessions.c.depth > 0)
    return tx(query.order_by(sessions.c.depth.desc())).all()


def rows_page(
    tx: Tx, limit: int, cursor: str | None, order: SessionOrder = "created"
) -> tuple[list[SessionRow], str | None]:
    query, time = select(sessions), sessions.c.updated_at if order == "active" else sessions.c.created_at
    if order == "active":
        # No index holds this order, since every step of every agent would pay for it. So only the keys are sorted.
        keys = paging.newest_after(select(sessions.c.id), time, sessions.c.id, cursor).limit(limit + 1)
        query = query.where(sessions.c.id.in_(keys.correlate(None)))
    rows, cursor = paging.newest_first(tx, query, time, sessions.c.id, limit, cursor)
    return [SessionRow(**row) for row in rows], cursor


def open_runs(tx: Tx, ids: Sequence[str]) -> Sequence[RunId]:
    """Their own, and those that started one of their turns and have yet to use its result."""
    turn = runs.alias()
    parents = select(turn.c.parent_id).where(turn.c.session_id.in_(ids))
    either = (runs.c.session_id.in_(ids) | runs.c.owner_id.in_(ids), runs.c.id.in_(parents))
    query = select(runs.c.id).where(runs.c.finished_at.is_(None)).limit(5)
    return list(dict.fromkeys(id for condition in either for id in tx(query.where(condition)).scalars()))


def leave_message(tx: Tx, id: str, message: UserSaid, about: str | None = None) -> None:
    tx(insert(inbox).values(session_id=id, about=about, message=message.model_dump(mode="json")))


def unread(tx: Tx, id: str) -> Sequence[Row[*tuple[Any, ...]]]:
    return tx(_UNREAD, {"session": id})


def take_unread(tx: Tx, id: str) -> list[UserSaid]:
    if rows := unread(tx, id):
        tx(delete(inbox).where(inbox.c.id.in_([row.id for row in rows])))
    return [UserSaid.model_validate(row.message) for row in rows]


def take_steering(tx: Tx, id: str) -> list[dict[str, Any]]:
    if rows := [row for row in unread(tx, id) if steers(row.message["source"])]:
        tx(delete(inbox).where(inbox.c.id.in_([row.id for row in rows])))
    return [row.message for row in rows]


def retract(tx: Tx, id: str, about: str) -> None:
    tx(delete(inbox).where(inbox.c.session_id == id, inbox.c.about == about))


def grant(tx: Tx, family: str, subjects: Iterable[str]) -> None:
    """Let a family read the output of runs, or of other families."""
    if rows := [{"family": family, "subject": subject} for subject in set(subjects)]:
        tx(tx.insert(grants).on_conflict_do_nothing(), rows)


def inherit_grants(tx: Tx, family: str, source: str) -> None:
    theirs = select(literal(family), grants.c.subject).where(grants.c.family == source)
    tx(insert(grants).from_select(["family", "subject"], theirs))
    grant(tx, family, [source])


def may_read(tx: Tx, family: str, *subjects: str | None) -> bool:
    granted = exists().where(grants.c.family == family, grants.c.subject.in_([each for each in subjects if each]))
    return family in subjects or bool(tx(select(granted)).scalar())
