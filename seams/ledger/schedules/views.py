"""Schedules, with their coming instants."""

from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from seams.domain.calendar import Calendar
from seams.domain.cron import cron_warnings
from seams.ledger import fleet
from seams.ledger.db.transaction import Tx
from seams.ledger.schedules import queries
from seams.ledger.schedules.occurrences import unreadable
from seams.ledger.schedules.queries import ScheduleRow
from seams.records.base import Page
from seams.records.options import shown
from seams.records.runs import Reason, State, Stream
from seams.records.schedules import TARGETS, CatchUp, Outcome, Overlap, Pause, Schedule, ScheduleSpec

COMING = 5
RECENT = 5
MAX_CAUSE = 300


def _last_line(result: dict[str, Any]) -> str:
    stdout, stderr = (str((result.get(stream) or {}).get("preview", "")).strip() for stream in Stream)
    return (stderr or stdout).rpartition("\n")[2]


def _recent(tx: Tx, id: str) -> list[Outcome]:
    rows = queries.latest_runs(tx, id, RECENT)
    queued = {row["route"] for row in rows if row["state"] == State.QUEUED}
    unserved, outcomes = queued - fleet.served(tx, queued), []
    for row in rows:
        result = row["result"] or {}
        last_words = _last_line(result) if row["state"] == State.FAILED else ""
        cause = (result.get("error") or last_words)[:MAX_CAUSE] or None
        outcome = Outcome.model_validate({**row, "exit_code": result.get("exit_code"), "cause": cause})
        if outcome.state is State.QUEUED and row["route"] in unserved:
            outcome.state, outcome.reason = State.WAITING, Reason.NO_WORKER
        elif outcome.state is State.RUNNING and outcome.reason:  # a Python workflow that is suspended
            outcome.state = State.WAITING
        outcomes.append(outcome)
    return outcomes


def present(tx: Tx, row: ScheduleRow) -> Schedule:
    own = ("id", "name", "fired", "last_run_id", "owner_id", "created_by", "created_at")
    fields: dict[str, Any] = {name: getattr(row, name) for name in own}
    fields["state"] = "paused" if row.paused else "active" if row.next_at else "ended"
    fields["recent"] = _recent(tx, row.id)
    if error := unreadable(tx, row):
        return Schedule(**fields, error=error, tz="UTC", overlap=Overlap.SKIP, catch_up=CatchUp.LATEST, next=[])
    spec, calendar = ScheduleSpec.parse(row.spec), Calendar(**row.calendar)
    left = min(COMING, spec.count - row.fired) if spec.count else COMING
    coming = [row.next_at, *islice(calendar.after(row.next_at), max(0, left - 1))] if row.next_at else []
    fields |= {name: shown(row.spec[name]) for name in TARGETS if name in row.spec}
    return Schedule(
        **fields,
        **row.calendar | {"at": None if calendar.every else calendar.at, "cron": spec.cron},
        **spec.model_dump(mode="json", include={"overlap", "catch_up", "jitter", "count"}),
        variables=sorted(target.env) if (target := spec.job or spec.turn) else [],
        warnings=cron_warnings(spec.cron),
        next=[datetime.fromtimestamp(each, ZoneInfo(calendar.tz)) for each in coming],
    )


def show(tx: Tx, given: str) -> Schedule:
    schedule = present(tx, queries.get(tx, given))
    schedule.pauses = [Pause(**each) for each in queries.pauses_of(tx, schedule.id)]
    return schedule


def page(tx: Tx, limit: int, cursor: str | None, owner_id: str | None = None) -> Page[Schedule]:
    rows, cursor = queries.rows_page(tx, limit, cursor, owner_id)
    return Page[Schedule](items=[present(tx, row) for row in rows], cursor=cursor)
