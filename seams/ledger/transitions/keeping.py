"""Keeping a workflow by name, together with its schedule."""

from typing import Any, Literal

from seams.errors import NotFound
from seams.ledger.tables import holds
from seams.ledger.tables import schedules as schedule_table
from seams.ledger.tables import workflows as table
from seams.ledger.tables.schedules import ScheduleRow
from seams.ledger.tables.workflows import KeptRow
from seams.ledger.transitions import schedules, workflows
from seams.ledger.tx import Tx
from seams.records.ids import new_id
from seams.records.plans import Checked, about
from seams.records.schedules import TIMINGS, Recurrence, ScheduleSpec

Change = Literal["created", "updated", "unchanged"]


def keep_workflow(tx: Tx, name: str, flow: Checked, by: str) -> tuple[KeptRow, Change, list[str]]:
    """Safe to repeat. A schedule that is stated as before keeps its timing and its count, and stays paused if it is.

    The warnings say what the file's author may not expect of the schedule.
    """
    workflows.check(tx, flow)
    stored: dict[str, Any] = flow.plan.spec.stored() | {"name": name}
    created = table.add(tx, KeptRow(name, stored, tx.now, tx.now))
    kept = table.get(tx, name, lock=True)
    holds.replace(tx, holds.of_workflow(name), stored)
    schedule, before, wanted = schedule_of(tx, kept), kept.spec, stored.get("schedule")
    warnings = _surprises(schedule, wanted, before.get("schedule")) if schedule else []
    if stored == before and bool(schedule) == bool(wanted):
        return kept, "created" if created else "unchanged", warnings
    table.change(tx, kept, spec=stored, updated_at=tx.now)
    with about("schedule"):
        if wanted and not schedule:
            spec = ScheduleSpec.parse(wanted | {"name": name, "workflow": name})
            table.change(tx, kept, schedule_id=schedules.add(tx, new_id("sch"), spec, created_by=by))
        elif schedule and not wanted:
            schedule_table.remove(tx, schedule.id)
        elif schedule and wanted and wanted != before.get("schedule"):
            cleared = {field.removesuffix("_"): None for field in Recurrence.model_fields}
            schedules.edit_schedule(tx, schedule.id, cleared | wanted)
    return kept, "created" if created else "updated", warnings


def _surprises(schedule: ScheduleRow, wanted: dict[str, Any] | None, before: dict[str, Any] | None) -> list[str]:
    if not wanted:
        return [f"schedule: the workflow no longer has one, so its schedule {schedule.id} is removed by this change."]
    found = [f"schedule: it is paused, and stays so until `seams schedule resume {schedule.id}`."] * schedule.paused
    timings = [{name: each.get(name) for name in TIMINGS} for each in (wanted, schedule.spec)]
    if wanted == before and timings[0] != timings[1]:
        found.append(f"schedule: its timing was edited since, and stays as `seams schedule show {schedule.id}` has it.")
    return found


def schedule_of(tx: Tx, kept: KeptRow) -> ScheduleRow | None:
    try:
        return schedule_table.get(tx, kept.schedule_id) if kept.schedule_id else None
    except NotFound:
        return None


def remove_workflow(tx: Tx, name: str) -> None:
    """With its schedule. Its runs stay, and those under way go on."""
    kept = table.get(tx, name, lock=True)
    schedule_table.remove(tx, kept.schedule_id or "")
    table.remove(tx, kept.name)
    holds.release(tx, [holds.of_workflow(kept.name)])
