"""Schedules, and turning their occurrences into runs."""

from seams.ledger.schedules.occurrences import ADOPTED_WITHIN, FIRED_AT_ONCE, backfill, fire_due, trigger
from seams.ledger.schedules.queries import ScheduleRow, get, id_in_runs, named, next_due, remove
from seams.ledger.schedules.transitions import (
    add_schedule,
    create_follow_up,
    create_schedule,
    edit_schedule,
    pause_schedule,
    remove_follow_up,
    remove_schedule,
    resume_schedule,
)
from seams.ledger.schedules.views import page, present, show

__all__ = [
    "ADOPTED_WITHIN",
    "FIRED_AT_ONCE",
    "ScheduleRow",
    "add_schedule",
    "backfill",
    "create_follow_up",
    "create_schedule",
    "edit_schedule",
    "fire_due",
    "get",
    "id_in_runs",
    "named",
    "next_due",
    "page",
    "pause_schedule",
    "present",
    "remove",
    "remove_follow_up",
    "remove_schedule",
    "resume_schedule",
    "show",
    "trigger",
]
