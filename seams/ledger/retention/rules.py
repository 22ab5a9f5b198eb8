"""Retention: which rows have expired, found and deleted a chunk at a time.

A session goes before its runs, and a run before its children, each of which it keeps until then.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, FromClause, Table, and_, delete, exists, select, tuple_

from seams.ledger.db.tables import requests
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import workspaces
from seams.ledger.retention import removal
from seams.ledger.runs import TICK
from seams.ledger.runs.tables import grants, runs
from seams.ledger.schedules.tables import schedules
from seams.ledger.sessions.tables import sessions
from seams.ledger.waits.tables import waits
from seams.ledger.webhooks.tables import outbox
from seams.records.batches import MAX_JOBS
from seams.records.runs import Kind
from seams.records.waits import WaitKind

EVENTS_AT_ONCE = 2000

Position = tuple[float, str]
START: Position = (0, "")


@dataclass(frozen=True)
class Rule:
    noun: str
    table: Table
    chunk: int
    expired: Callable[[float], ColumnElement[bool]]
    """Of a row that was created before the cutoff."""
    remove: Callable[[Tx, Sequence[str]], object]

    @property
    def key(self) -> ColumnElement[Any]:
        return self.table.columns[0]


def _recent(run: FromClause, cutoff: float) -> ColumnElement[bool]:
    return run.c.finished_at.is_(None) | (run.c.finished_at >= cutoff)


def _family_expired(cutoff: float) -> ColumnElement[bool]:
    member, run, parent = sessions.alias(), runs.alias(), runs.alias()
    under_way = exists().where(parent.c.id == run.c.parent_id, parent.c.finished_at.is_(None))
    in_use = (
        (member.c.updated_at >= cutoff)
        | pinned(member.c.id)
        | exists().where(run.c.session_id == member.c.id, _recent(run, cutoff) | under_way)
        | exists().where(run.c.owner_id == member.c.id, _recent(run, cutoff))
    )
    return (sessions.c.id == sessions.c.family) & ~exists().where(member.c.family == sessions.c.id, in_use)


def _remove_families(tx: Tx, families: Sequence[str]) -> None:
    removal.remove_sessions(tx, tx(select(sessions.c.id).where(sessions.c.family.in_(families))).scalars().all())


def _key_expired(cutoff: float) -> ColumnElement[bool]:
    """A key lasts as long as the work that it made, since a turn that resumes finds its jobs and subagents by it."""
    in_use = _recent(runs, cutoff) | exists().where(sessions.c.id == runs.c.family)
    made, at = requests.c.result, requests.c.created_at
    # The jobs of a batch are found by their age. Another run of that millisecond only makes the key last longer.
    of_its_age = runs.c.created_at.between(at, at + MAX_JOBS * TICK)
    return and_(
        ~exists().where(runs.c.id == made, in_use),
        ~exists().where(schedules.c.id == made),
        ~made.startswith("batch_") | ~exists().where(of_its_age, _recent(runs, cutoff)),
    )


def _run_expired(cutoff: float) -> ColumnElement[bool]:
    other = runs.alias()
    return and_(
        runs.c.finished_at < cutoff,
        ~exists().where(sessions.c.id == runs.c.family),
        ~exists().where(other.c.id == runs.c.parent_id),
        ~exists().where(other.c.parent_id == runs.c.id, other.c.finished_at.is_(None)),
        # A workflow's retry reads the output and the files of the steps that it kept.
        ~exists().where(other.c.retry_of == runs.c.id),
        (runs.c.kind != Kind.WORKFLOW) | ~exists().where(other.c.parent_id == runs.c.id, pinned(other.c.id)),
        ~pinned(runs.c.id),
        ~pinned(runs.c.family),
        ~exists().where(waits.c.run_id == runs.c.id, waits.c.kind == WaitKind.AFTERMATH),
        ~exists().where(outbox.c.run_id == runs.c.id, outbox.c.next_at.is_not(None)),
    )


def _schedule_expired(cutoff: float) -> ColumnElement[bool]:
    ended = schedules.c.next_at.is_(None) & ~schedules.c.paused
    return ended & schedules.c.name.is_(None) & ~exists().where(runs.c.schedule_id == schedules.c.id)


def _remove_keys(tx: Tx, keys: Sequence[str]) -> None:
    tx(delete(requests).where(requests.c.key.in_(keys)))


def _remove_schedules(tx: Tx, ids: Sequence[str]) -> None:
    removal.remove_schedules(tx, schedules.c.id.in_(ids))


RULES = (
    Rule("sessions", sessions, 50, _family_expired, _remove_families),
    Rule("idempotency keys", requests, 500, _key_expired, _remove_keys),
    Rule("runs", runs, 200, _run_expired, removal.remove_runs),
    Rule("schedules", schedules, 200, _schedule_expired, _remove_schedules),
)


def find_expired(tx: Tx, rule: Rule, cutoff: float, after: Position) -> tuple[Sequence[str], Position | None]:
    """Those among the next chunk of rows by age, and where the chunk ends. None after the last."""
    age = rule.table.c.created_at
    query = select(age, rule.key).where(age < cutoff, age >= after[0], tuple_(age, rule.key) > tuple_(*after))
    rows = tx(query.order_by(age, rule.key).limit(rule.chunk)).all()
    if rule.table is sessions:
        rows = rows[: _light_enough(tx, [row[1] for row in rows])]
    return _among(tx, rule, cutoff, [row[1] for row in rows]), (rows[-1][0], rows[-1][1]) if rows else None


def _light_enough(tx: Tx, ids: Sequence[str]) -> int:
    """How many of the sessions one transaction takes. A log is deleted whole, so that nobody ever reads half of one."""
    events = {row.id: row.seq for row in tx(select(sessions.c.id, sessions.c.seq).where(sessions.c.id.in_(ids)))}
    return max(1, sum(total <= EVENTS_AT_ONCE for total in accumulate(events.get(id, 0) for id in ids)))


def _among(tx: Tx, rule: Rule, cutoff: float, keys: Sequence[str]) -> Sequence[str]:
    return tx(select(rule.key).where(rule.key.in_(keys), rule.expired(cutoff))).scalars().all()


def expire(tx: Tx, rule: Rule, cutoff: float, keys: Sequence[str]) -> int:
    """They are judged again once they are locked, since something may have come to need one."""
    locked = tx(select(rule.key).where(rule.key.in_(keys)).with_for_update(skip_locked=True)).scalars().all()
    rule.remove(tx, expired := _among(tx, rule, cutoff, locked))
    return len(expired)


def orphaned_workspaces(tx: Tx, volume: str, after: str, limit: int) -> Sequence[str]:
    """Those of sessions that are gone, unless another session or some work still names them."""
    name = workspaces.c.name
    borrowed = select(sessions.c.workspace).where(sessions.c.workspace != sessions.c.family)
    query = select(name).where(
        workspaces.c.volume == volume,
        name > max(after, "ses_"),
        name < "ses_~",
        name.regexp_match("^ses_[a-z2-7]{16}$"),
        ~exists().where(sessions.c.id == name),
        name.not_in(borrowed),
        ~pinned(name),
    )
    return tx(query.order_by(name).limit(limit)).scalars().all()


def pinned(subject: ColumnElement[Any]) -> ColumnElement[bool]:
    """A run or a schedule that has ended pins nothing, or each link of a chain would keep the one before it."""
    run, schedule = runs.alias(), schedules.alias()
    return exists().where(
        grants.c.subject == subject,
        ~exists().where(run.c.id == grants.c.family, run.c.finished_at.is_not(None)),
        ~exists().where(schedule.c.id == grants.c.family, schedule.c.next_at.is_(None), ~schedule.c.paused),
    )
