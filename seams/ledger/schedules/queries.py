"""The SQL of schedules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import RowMapping, case, delete, func, select, update

from seams.errors import NotFound
from seams.ledger import runs
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.schedules.tables import pauses, schedules
from seams.ledger.sessions.tables import sessions
from seams.records.ids import RunId, ScheduleId, SessionId
from seams.records.notices import Channel
from seams.records.runs import State

MAX_PAUSES = 100


@dataclass
class ScheduleRow:
    id: ScheduleId
    calendar: dict[str, Any]
    spec: dict[str, Any]
    created_at: float
    name: str | None = None
    paused: bool = False
    next_at: float | None = None
    """None while it is paused, and once it has ended."""
    fired: int = 0
    last_run_id: RunId | None = None
    owner_id: SessionId | None = None
    created_by: str | None = None


def add(tx: Tx, schedule: ScheduleRow) -> bool:
    """False if its name is taken."""
    tx.tell(Channel.CLOCK, str(schedule.next_at or 0))
    if added := tx.add(schedules, **vars(schedule)):
        runs.pin(tx, schedule.id, schedule.spec)
    return added


def change(tx: Tx, schedule: ScheduleRow, **values: Any) -> None:
    tx(update(schedules).where(schedules.c.id == schedule.id), values)
    vars(schedule).update(values)
    if "spec" in values:
        runs.repin(tx, schedule.id, schedule.spec)
    if values.get("next_at"):
        tx.tell(Channel.CLOCK, str(schedule.next_at))


def named(tx: Tx, name: str) -> ScheduleId | None:
    id: ScheduleId | None = tx(select(schedules.c.id).where(schedules.c.name == name.replace("\0", ""))).scalar()
    return id


def resolve(tx: Tx, given: str) -> ScheduleId:
    """By its name, its id or a unique prefix of that."""
    return named(tx, given) or ScheduleId(paging.resolve(tx, schedules, "sch", "schedule", given))


def id_in_runs(tx: Tx, given: str) -> str:
    """A schedule's runs outlast it, and are then found by its whole id."""
    return given if given.startswith("sch_") and len(given) == 20 else resolve(tx, given)


def get(tx: Tx, given: str, *, lock: bool = False) -> ScheduleRow:
    query = select(schedules).where(schedules.c.id == resolve(tx, given))
    if row := tx(query.with_for_update() if lock else query).first():
        return ScheduleRow(**row._mapping)
    raise NotFound(f"There is no schedule {given!r}.")


def lock_due(tx: Tx, limit: int, but: Collection[str]) -> list[ScheduleRow]:
    query = select(schedules).where(schedules.c.next_at <= tx.now, schedules.c.id.not_in(but))
    query = query.order_by(schedules.c.next_at).limit(limit)
    return [ScheduleRow(**row._mapping) for row in tx(query.with_for_update(skip_locked=True))]


def next_due(tx: Tx, but: Collection[str]) -> float | None:
    query = select(schedules.c.next_at).where(schedules.c.next_at.is_not(None), schedules.c.id.not_in(but))
    due: float | None = tx(query.order_by(schedules.c.next_at).limit(1)).scalar()
    return due


def rows_page(
    tx: Tx, limit: int, cursor: str | None, owner_id: str | None = None
) -> tuple[list[ScheduleRow], str | None]:
    query = select(schedules).where(schedules.c.owner_id == owner_id) if owner_id else select(schedules)
    rows, cursor = paging.newest_first(tx, query, schedules.c.created_at, schedules.c.id, limit, cursor)
    return [ScheduleRow(**row) for row in rows], cursor


def count_live(tx: Tx, family: str) -> int:
    owned = schedules.c.owner_id.in_(select(sessions.c.id).where(sessions.c.family == family))
    live = schedules.c.next_at.is_not(None) | schedules.c.paused
    return tx(select(func.count()).where(owned, live)).scalar() or 0


def latest_runs(tx: Tx, id: str, limit: int) -> Sequence[RowMapping]:
    """It reads only so many entries of an index, however long the history is."""
    run = runs_table.c
    result = case((~runs.in_state(State.SUCCEEDED), run.result)).label("result")
    query = select(run.id.label("run_id"), *run["created_at", "due_at", "state", "reason", "route"], result).where(
        run.schedule_id == id
    )
    return tx(query.order_by(run.created_at.desc(), run.id.desc()).limit(limit)).mappings().all()


def pauses_of(tx: Tx, id: str) -> Sequence[RowMapping]:
    query = select(*pauses.c["paused_at", "resumed_at"]).where(pauses.c.schedule_id == id)
    return tx(query.order_by(pauses.c.paused_at.desc())).mappings().all()


def begin_pause(tx: Tx, id: str) -> None:
    for oldest in pauses_of(tx, id)[MAX_PAUSES - 1 :]:
        tx(delete(pauses).where(pauses.c.schedule_id == id, pauses.c.paused_at == oldest["paused_at"]))
    tx.add(pauses, schedule_id=id, paused_at=tx.now, resumed_at=None)


def end_pause(tx: Tx, id: str) -> None:
    """Only the latest: the first release resumes a schedule without ending its pause."""
    for latest in pauses_of(tx, id)[:1]:
        that = pauses.c.schedule_id == id, pauses.c.paused_at == latest["paused_at"], pauses.c.resumed_at.is_(None)
        tx(update(pauses).where(*that).values(resumed_at=tx.now))


def remove(tx: Tx, id: str) -> None:
    tx(delete(pauses).where(pauses.c.schedule_id == id))
    tx(delete(schedules).where(schedules.c.id == id))
    runs.unpin(tx, [id])
