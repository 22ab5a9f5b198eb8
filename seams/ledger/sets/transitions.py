"""Applying a set, in one transaction. A refusal or a warning begins with its place, as in `schedules.nightly.cron`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from sqlalchemy import delete, select

from seams.domain.plans import Checked
from seams.domain.refusals import about
from seams.errors import Conflict, InvalidInput, NotFound
from seams.ledger import functions, limits, schedules, workflows
from seams.ledger.db.compiled import verbatim
from seams.ledger.db.transaction import Tx
from seams.ledger.sets.tables import made_by_sets as made
from seams.records.ids import new_id
from seams.records.limits import LimitSpec
from seams.records.schedules import TIMINGS, ScheduleSpec
from seams.records.sets import AppliedSet, Change, Declared, SetSpec


def apply_set(
    tx: Tx, name: str, spec: SetSpec, plans: Mapping[str, Checked], by: str, *, prune: bool, dry_run: bool
) -> AppliedSet:
    """`plans` are those of its `workflows`. What existed before is updated, but is not the set's to prune."""
    tx(verbatim("SAVEPOINT applying_set"))
    declared = {"limit": {*spec.limits}, "workflow": {*plans, *spec.python_workflows}, "schedule": {*spec.schedules}}
    applied = AppliedSet(name=name, changes=[])

    def note(kind: Declared, each: str, change: str) -> None:
        applied.changes.append(Change(kind=kind, name=each, change=change))
        if change == "created":
            tx.add(made, kind=kind, name=each, set_name=name, identity=_identity(tx, kind, each))

    # First, so that what is declared is checked against what remains.
    for row in tx(select(made).order_by(made.c.kind.desc(), made.c.name)).all():
        wanted, ours = row.name in declared[row.kind], row.set_name == name
        if (wanted or ours) and _identity(tx, row.kind, row.name) != row.identity:
            _forget(tx, row.kind, row.name)
        elif wanted and not ours:
            raise Conflict(
                f"The {row.kind} {row.name} was made by the set {row.set_name}. Rename it, or prune it there."
            )
        elif ours and not wanted:
            if prune:
                _remove(tx, row.kind, row.name)
            note(row.kind, row.name, "removed" if prune else "left")
    for each, limit in spec.limits.items():
        with _about(f"limits.{each}"):
            note("limit", each, _set_limit(tx, each, limit))
    for each in sorted(declared["workflow"]):
        with _about(f"workflows.{each}"):
            kept = (
                workflows.apply(tx, each, plans[each], by, False)
                if each in plans
                else functions.apply(tx, each, spec.python_workflows[each], by, False)
            )
        note("workflow", each, kept.change or "")
        applied.warnings += [f"workflows.{each}.{warning}" for warning in kept.warnings]
    for each, schedule in spec.schedules.items():
        with _about(f"schedules.{each}"):
            note("schedule", each, _set_schedule(tx, each, schedule, by))
        shown = schedules.show(tx, each)
        paused = [f"it is paused, and stays so until `seams schedule resume {shown.id}`."] * (shown.state == "paused")
        applied.warnings += [f"schedules.{each}: {warning}" for warning in [*shown.warnings, *paused]]
    if dry_run:
        tx(verbatim("ROLLBACK TO applying_set"))
    return applied


@contextmanager
def _about(place: str) -> Iterator[None]:
    with about(place):
        try:
            yield
        except (NotFound, Conflict) as error:
            raise InvalidInput(str(error)) from None


def remove_limit(tx: Tx, name: str) -> None:
    """A limit has no id by which a set could tell it from a later one of that name."""
    limits.remove_limit(tx, name)
    _forget(tx, "limit", name)


def _forget(tx: Tx, kind: Declared, name: str) -> None:
    tx(delete(made).where(made.c.kind == kind, made.c.name == name))


def _identity(tx: Tx, kind: Declared, name: str) -> str | None:
    """None if there is no such thing."""
    if kind == "workflow":
        with suppress(NotFound):
            return repr(workflows.get_kept(tx, name).created_at)
    elif kind == "schedule":
        return schedules.named(tx, name)
    return "" if kind == "limit" and name in limits.every(tx) else None


def _remove(tx: Tx, kind: Declared, name: str) -> None:
    {"workflow": workflows.remove_workflow, "schedule": schedules.remove_schedule, "limit": limits.remove_limit}[kind](
        tx, name
    )
    _forget(tx, kind, name)


def _set_limit(tx: Tx, name: str, spec: LimitSpec) -> str:
    if (before := limits.every(tx).get(name)) and before.model_dump() == spec.model_dump():
        return "unchanged"
    limits.set_limit(tx, name, spec)
    return "updated" if before else "created"


def _set_schedule(tx: Tx, name: str, spec: ScheduleSpec, by: str) -> str:
    spec = spec.model_copy(update={"name": name}, deep=True)  # a copy, since this may run twice
    if not (id := schedules.named(tx, name)):
        schedules.add_schedule(tx, new_id("sch"), spec, created_by=by)
        return "created"
    with suppress(NotFound):
        if workflows.get_kept(tx, name).schedule_id == id:
            raise InvalidInput(f"the workflow {name} has a schedule of this name. Choose another.")
    before, wanted = schedules.get(tx, id).spec, spec.model_dump(mode="json", exclude_defaults=True)
    # A timing that is stated as before is left out, or `in` would count from now.
    same = {field for field in TIMINGS if before.get(field) == wanted.get(field)}
    changes = {field: wanted.get(field) for field in before.keys() | wanted.keys() if field not in same}
    return "unchanged" if schedules.edit_schedule(tx, id, changes).spec == before else "updated"
