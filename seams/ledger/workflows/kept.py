"""Keeping a workflow by name, together with its schedule."""

from typing import Any, Literal

from seams.domain.plans import Checked
from seams.domain.refusals import about
from seams.errors import NotFound
from seams.ledger import runs, schedules
from seams.ledger.db.compiled import verbatim
from seams.ledger.db.transaction import Tx
from seams.ledger.schedules import ScheduleRow
from seams.ledger.workflows import creation, queries
from seams.ledger.workflows.queries import KeptRow
from seams.records.base import Page
from seams.records.ids import new_id
from seams.records.options import shown
from seams.records.schedules import TIMINGS, Recurrence, ScheduleSpec
from seams.records.workflows import Workflow

Change = Literal["created", "updated", "unchanged"]


def keep_workflow(tx: Tx, name: str, flow: Checked, by: str) -> tuple[KeptRow, Change, list[str]]:
    """Safe to repeat. A schedule that is stated as before keeps its timing and its count, and stays paused if it is.

    The warnings say what the file's author may not expect of the schedule.
    """
    creation.check(tx, flow)
    return _keep(tx, name, flow.plan.stored() | {"name": name}, by)


def _keep(tx: Tx, name: str, stored: dict[str, Any], by: str) -> tuple[KeptRow, Change, list[str]]:
    created = queries.add_kept(tx, KeptRow(name, stored, tx.now, tx.now))
    kept = queries.get_kept(tx, name, lock=True)
    runs.repin(tx, runs.workflow_as_holder(name), stored)
    schedule, before, wanted = schedule_of(tx, kept), kept.spec, stored.get("schedule")
    warnings = _surprises(schedule, wanted, before.get("schedule")) if schedule else []
    if stored == before and bool(schedule) == bool(wanted):
        return kept, "created" if created else "unchanged", warnings
    queries.change_kept(tx, kept, spec=stored, updated_at=tx.now)
    with about("schedule"):
        if wanted and not schedule:
            spec = ScheduleSpec.parse(wanted | {"name": name, "workflow": name})
            queries.change_kept(tx, kept, schedule_id=schedules.add_schedule(tx, new_id("sch"), spec, created_by=by))
        elif schedule and not wanted:
            schedules.remove(tx, schedule.id)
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
        return schedules.get(tx, kept.schedule_id) if kept.schedule_id else None
    except NotFound:
        return None


def remove_workflow(tx: Tx, name: str) -> None:
    """With its schedule. Its runs stay, and those under way go on."""
    kept = queries.get_kept(tx, name, lock=True)
    schedules.remove(tx, kept.schedule_id or "")
    queries.remove_kept(tx, kept.name)
    runs.unpin(tx, [runs.workflow_as_holder(kept.name)])


def apply(tx: Tx, name: str, flow: Checked, by: str, dry_run: bool) -> Workflow:
    creation.check(tx, flow)
    return apply_stored(tx, name, flow.plan.stored() | {"name": name}, by, dry_run)


def apply_stored(tx: Tx, name: str, stored: dict[str, Any], by: str, dry_run: bool) -> Workflow:
    tx(verbatim("SAVEPOINT applying"))
    kept, change, warnings = _keep(tx, name, stored, by)
    answer = present(tx, kept).model_copy(update={"change": change, "warnings": warnings})
    if dry_run:
        tx(verbatim("ROLLBACK TO applying"))
    return answer


def present(tx: Tx, kept: KeptRow) -> Workflow:
    schedule = schedule_of(tx, kept)
    timing = {"schedule_id": schedule.id, "next": schedules.present(tx, schedule).next} if schedule else {}
    times = {"created_at": kept.created_at, "updated_at": kept.updated_at}
    return Workflow.model_validate(
        {name: value for name, value in shown(kept.spec).items() if name != "x-seams"} | timing | times
    )


def page(tx: Tx, limit: int, cursor: str | None) -> Page[Workflow]:
    rows, cursor = queries.kept_page(tx, limit, cursor)
    return Page[Workflow](items=[present(tx, row) for row in rows], cursor=cursor)
