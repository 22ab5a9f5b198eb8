"""Making, changing and removing schedules."""

import math
from dataclasses import asdict, replace
from typing import Any

from seams.domain.calendar import ON_TIME, Calendar, spoken
from seams.domain.merge_patch import merged, surviving_variables
from seams.errors import Conflict, InvalidInput, NotFound
from seams.ledger import runs
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.ledger.schedules import occurrences, queries
from seams.ledger.schedules.queries import ScheduleRow
from seams.records.ids import ScheduleId
from seams.records.options import TurnSpec
from seams.records.schedules import TARGETS, TIMINGS, ScheduleSpec


def _prepare(tx: Tx, spec: ScheduleSpec) -> dict[str, Any]:
    """Check the target now, rather than when it first fires."""
    handler, target = occurrences.target_of(spec)
    handler.check(tx, target)
    handler.draft(tx, "", target)
    return spec.model_dump(mode="json", exclude_defaults=True)


def _first(calendar: Calendar, now: float) -> float:
    # A one-off that is a moment late, because its request was slow, still runs.
    first = next(calendar.after(now if calendar.every or calendar.cron else now - ON_TIME), None)
    if first is None:
        cause = f"ends at {spoken(calendar.until, calendar.tz)}" if calendar.until else "is in the past"
        raise InvalidInput(f"The schedule would never run: it {cause}. Now it is {spoken(now, calendar.tz)}.")
    return first


def _name_taken(name: str | None) -> Conflict:
    return Conflict(f"A schedule named {name!r} exists. Edit it, remove it, or choose another name.")


def add_schedule(tx: Tx, id: str, spec: ScheduleSpec, **fields: Any) -> str:
    calendar = Calendar.of(spec, tx.now)
    row = ScheduleRow(ScheduleId(id), asdict(calendar), _prepare(tx, spec), tx.now, spec.name, **fields)
    row.next_at = _first(calendar, tx.now)
    if not queries.add(tx, row):
        raise _name_taken(spec.name)
    return id


def create_schedule(tx: Tx, spec: ScheduleSpec, origin: Origin) -> ScheduleRow:
    return queries.get(tx, once(tx, origin, "sch", lambda id: add_schedule(tx, id, spec, created_by=origin.by)))


def create_follow_up(
    tx: Tx, held: Claim, key: str, timing: dict[str, Any], turn: dict[str, Any], quota: int
) -> ScheduleRow:
    """A schedule of an agent's, which comes back to its session with the options of the turn that made it."""
    run = runs.fence(tx, held)

    def create(id: str) -> str:
        if queries.count_live(tx, run.family or "") >= quota:
            raise Conflict(f"This session already has {quota} schedules, counting its subagents'. Delete one.")
        target = TurnSpec.restore(run.spec).inherited() | turn | {"session_id": run.session_id}
        spec = ScheduleSpec.parse(timing | {"turn": target})
        return add_schedule(tx, id, spec, owner_id=run.session_id, created_by=run.session_id)

    return queries.get(tx, once(tx, Origin("call", key), "sch", create))


def edit_schedule(tx: Tx, given: str, changes: dict[str, Any], merger: Origin | None = None) -> ScheduleRow:
    """A new timing or target replaces the old, and null clears a field. Only occurrences still to come change.

    With a `merger`, a target changes only in the options that it names.
    """
    occurrences.fire(tx, row := queries.get(tx, given, lock=True))
    if merger:
        if not merger.admin and merger.by != row.created_by:
            for name in TARGETS & changes.keys():
                if names := surviving_variables(row.spec.get(name, {}), changes[name]):
                    raise runs.not_theirs(row.id, names, merger)
        changes = changes | {name: merged(row.spec.get(name), changes[name]) for name in TARGETS & changes.keys()}
    named = {name for name, value in changes.items() if value is not None}
    replaced = {name for group in (TIMINGS, TARGETS) if named & group for name in group}
    fields = {name: value for name, value in row.spec.items() if name not in replaced} | changes
    spec = ScheduleSpec.parse({name: value for name, value in fields.items() if value is not None})
    if spec.name and queries.named(tx, spec.name) not in (None, row.id):
        raise _name_taken(spec.name)
    calendar, stored = Calendar.of(spec, tx.now), _prepare(tx, spec)
    old = Calendar(**{name: row.calendar[name] for name in asdict(calendar).keys() & row.calendar.keys()})
    if (spec.every and calendar.every == old.every) or (spec.in_ and "in" not in changes):
        calendar = replace(calendar, at=old.at)
    next_at = row.next_at
    if calendar != old:
        next_at = _first(calendar, tx.now) if named & TIMINGS else next(calendar.after(tx.now), None)
    elif next_at is None:
        next_at = next(calendar.after(tx.now), None)
    if row.paused or (spec.count and row.fired >= spec.count):
        next_at = None
    queries.change(tx, row, name=spec.name, spec=stored, calendar=asdict(calendar), next_at=next_at)
    return row


def pause_schedule(tx: Tx, given: str) -> ScheduleRow:
    occurrences.fire(tx, row := queries.get(tx, given, lock=True))
    if row.next_at is not None:
        queries.change(tx, row, paused=True, next_at=None)
        queries.begin_pause(tx, row.id)
    return row


def resume_schedule(tx: Tx, given: str) -> ScheduleRow:
    """What fell due during the pause is not caught up, except a one-off, which runs now."""
    row = queries.get(tx, given, lock=True)
    if row.paused:
        try:
            calendar = Calendar(**row.calendar)
            next_at = next(calendar.after(tx.now), None) if calendar.every or calendar.cron else calendar.at
            used_up = row.fired >= row.spec.get("count", math.inf)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise Conflict(occurrences.unreadable(tx, row) or str(error)) from None
        queries.change(tx, row, paused=False, next_at=None if used_up else next_at)
        queries.end_pause(tx, row.id)
    return row


def remove_schedule(tx: Tx, given: str) -> None:
    """Its runs stay, and those under way go on."""
    queries.remove(tx, queries.resolve(tx, given))


def remove_follow_up(tx: Tx, held: Claim, given: str) -> None:
    row = queries.get(tx, given, lock=True)
    if row.owner_id != runs.fence(tx, held).session_id:
        raise NotFound(f"This session has no schedule {given!r}.")
    queries.remove(tx, row.id)
