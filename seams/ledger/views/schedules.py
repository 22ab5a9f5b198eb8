"""Schedules, with their coming instants."""

from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from seams.ledger.tables import schedules
from seams.ledger.tables.schedules import ScheduleRow
from seams.ledger.tx import Tx
from seams.records.base import Page
from seams.records.calendar import Calendar
from seams.records.cron import cron_warnings
from seams.records.options import shown
from seams.records.schedules import TARGETS, Schedule, ScheduleSpec

COMING = 5


def present(row: ScheduleRow) -> Schedule:
    spec, calendar = ScheduleSpec.parse(row.spec), Calendar(**row.calendar)
    left = min(COMING, spec.count - row.fired) if spec.count else COMING
    coming = [row.next_at, *islice(calendar.after(row.next_at), max(0, left - 1))] if row.next_at else []
    targets: dict[str, Any] = {name: shown(row.spec[name]) for name in TARGETS if name in row.spec}
    return Schedule(
        **{name: getattr(row, name) for name in ("id", "name", "fired", "last_run_id", "owner_id", "created_at")},
        created_by=row.created_by,
        **row.calendar | {"at": None if calendar.every else calendar.at, "cron": spec.cron},
        warnings=cron_warnings(spec.cron),
        **spec.model_dump(mode="json", include={"overlap", "catch_up", "jitter", "count"}),
        **targets,
        state="paused" if row.paused else "active" if row.next_at else "ended",
        next=[datetime.fromtimestamp(each, ZoneInfo(calendar.tz)) for each in coming],
    )


def page(tx: Tx, limit: int, cursor: str | None, owner_id: str | None = None) -> Page[Schedule]:
    rows, cursor = schedules.page(tx, limit, cursor, owner_id)
    return Page[Schedule](items=[present(row) for row in rows], cursor=cursor)
