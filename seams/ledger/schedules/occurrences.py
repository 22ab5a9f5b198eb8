"""Turning a schedule's occurrences into runs.

The schedule's row is locked, and advances in the transaction that makes the run. So each occurrence yields one run or
one recorded skip, however many processes fire at once.
"""

import random
from itertools import islice, takewhile
from typing import Any

from sqlalchemy.exc import DBAPIError

from seams.domain.calendar import Calendar, firing, instant, spoken
from seams.errors import InvalidInput, SeamsError
from seams.ledger import runs, webhooks
from seams.ledger.db.compiled import verbatim
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Handler, Memo, RunRow
from seams.ledger.schedules import queries
from seams.ledger.schedules.queries import ScheduleRow
from seams.records.ids import RunId, new_id
from seams.records.runs import Kind, Reason, Result, State
from seams.records.schedules import TARGETS, Backfill, Overlap, ScheduleSpec

FIRED_AT_ONCE = 10
MAX_QUEUED = 100
MAX_BACKFILL = 200
ADOPTED_WITHIN = 5.0
"""By this long after it has joined, a worker has recorded the end of the jobs that it found ended."""


def target_of(spec: ScheduleSpec) -> tuple[Handler[Any], Any]:
    """What it starts. The field that holds it is named after its kind."""
    return next((runs.HANDLERS[Kind(name)], target) for name in TARGETS if (target := getattr(spec, name)))


def fire_due(tx: Tx, put_off: set[str] | None = None) -> bool:
    """Fire a chunk of the schedules that are due. True if there may be more.

    One that cannot be fired yet stays due and holds up no other. It is added to `put_off`, and those are not looked at.
    """
    put_off, fired = set() if put_off is None else put_off, 0
    while fired < FIRED_AT_ONCE:
        due = queries.lock_due(tx, wanted := FIRED_AT_ONCE - fired, put_off)
        for row in due:
            if unreadable(tx, row) or _overlap_in_doubt(tx, row):
                put_off.add(row.id)
            else:
                _fire(tx, row)
                fired += 1
        if len(due) < wanted:
            return False
    return True


def unreadable(tx: Tx, row: ScheduleRow) -> str | None:
    """Why this release cannot fire it. It may be from a later one, which then does."""
    try:
        spec = ScheduleSpec.parse(row.spec)
        next(Calendar(**row.calendar).after(tx.now), None)
        handler, target = target_of(spec)
        handler.check_readable(tx, target)
    except DBAPIError:
        raise
    except Exception as error:
        return (
            f"This release cannot read the schedule, and does not fire it: {str(error).rstrip('.'):.300}. "
            "If a newer release made it, upgrade the schedulers. Otherwise remove it, and add it afresh."
        )
    return None


def _overlap_in_doubt(tx: Tx, row: ScheduleRow) -> bool:
    """Whether the run that would make it skip may have ended unseen, as while the service was down."""
    if row.spec.get("overlap", Overlap.SKIP) != Overlap.SKIP:
        return False
    earlier = runs.open_scheduled(tx, row.id, MAX_QUEUED)
    kinds = [kind for kind, handler in runs.HANDLERS.items() if handler.outlives_its_worker]
    return bool(earlier) and runs.has_unconfirmed(tx, earlier, kinds, ADOPTED_WITHIN)


def fire(tx: Tx, row: ScheduleRow) -> None:
    """Whatever is due of a schedule that is locked, and is about to be changed."""
    if row.next_at is not None and row.next_at <= tx.now and not unreadable(tx, row):
        _fire(tx, row)


def _fire(tx: Tx, row: ScheduleRow) -> None:
    assert row.next_at is not None
    spec, calendar = ScheduleSpec.parse(row.spec), Calendar(**row.calendar)
    plan = firing(calendar, row.next_at, tx.now, spec.catch_up)
    last, fired = row.last_run_id, row.fired
    if plan.missed:
        first, final = plan.missed
        text = f"Nothing fired the schedule from {spoken(first, calendar.tz)} to {spoken(final, calendar.tz)}."
        last = _record(tx, row, spec, first, State.SKIPPED, Reason.MISSED, Result(error=text, missed_until=final))
    for index, due in enumerate(plan.due[: spec.count and spec.count - fired]):
        # Occurrences that are caught up together would only skip or replace each other, so they take turns.
        overlap = Overlap.QUEUE if index and spec.overlap is not Overlap.ALLOW else spec.overlap
        if (skipped := _overlaps(tx, row, spec, due, overlap)) is None:
            delay = random.uniform(0, spec.jitter.total_seconds()) if spec.jitter else 0
            last, fired = _try_run(tx, row, spec, due, overlap, delay), fired + 1
        else:
            last = skipped
    ended = spec.count is not None and fired >= spec.count
    queries.change(tx, row, next_at=None if ended else plan.next_at, fired=fired, last_run_id=last)


def _overlaps(tx: Tx, row: ScheduleRow, spec: ScheduleSpec, due: float, overlap: Overlap) -> RunId | None:
    """Apply the overlap policy. Returns the record of a skip, if that is what it comes to."""
    if overlap is Overlap.ALLOW:
        return None
    earlier = runs.open_scheduled(tx, row.id, MAX_QUEUED + 1)
    if overlap is Overlap.REPLACE:
        for run in filter(None, (runs.lock(tx, id) for id in earlier)):
            runs.stop(tx, run, row.id)
    elif len(earlier) > (MAX_QUEUED if overlap is Overlap.QUEUE else 0):
        result = Result(error=f"An earlier run, {earlier[-1]}, had not ended.")
        return _record(tx, row, spec, due, State.SKIPPED, Reason.OVERLAP, result)
    return None


def _try_run(tx: Tx, row: ScheduleRow, spec: ScheduleSpec, due: float, overlap: Overlap, delay: float) -> RunId:
    """A target that has become impossible, such as a deleted session, fails its occurrence and holds up no other."""
    tx(verbatim("SAVEPOINT occurrence"))
    try:
        return _run(tx, new_id("run"), row, spec, due, overlap, delay)
    except SeamsError as error:
        tx(verbatim("ROLLBACK TO occurrence"))
        return _record(tx, row, spec, due, State.FAILED, Reason.ERROR, Result(error=str(error)))


def _run(
    tx: Tx, id: str, row: ScheduleRow, spec: ScheduleSpec, due: float, overlap: Overlap, delay: float = 0
) -> RunId:
    handler, target = target_of(spec)
    fields: dict[str, Any] = {"schedule_id": row.id, "due_at": due, "submitted_by": row.id, "name": row.name}
    fields["created_at"] = _next_age(tx, row)
    memo = Memo(serial=overlap in (Overlap.QUEUE, Overlap.REPLACE))
    reader = RunId(handler.created(tx, id, target, delay, memo=memo, **fields))
    if reader == id:
        return reader
    return _record(tx, row, spec, due, State.SKIPPED, Reason.OVERLAP, Result(error=f"It steered {reader} instead."), id)


def _next_age(tx: Tx, row: ScheduleRow) -> float:
    """Records that are made together differ in age, or the history would list them in any order."""
    return max([tx.now, *(latest["created_at"] + runs.TICK for latest in queries.latest_runs(tx, row.id, 1))])


def _record(
    tx: Tx, row: ScheduleRow, spec: ScheduleSpec, due: float, state: State, reason: Reason, result: Result, id: str = ""
) -> RunId:
    """An occurrence that ends without ever having waited."""
    handler, target = target_of(spec)
    run = handler.draft(tx, id or new_id("run"), target)
    run.state, run.reason, run.result = state, reason, result.stored()
    run.name, run.schedule_id, run.due_at, run.finished_at = run.name or row.name, row.id, due, tx.now
    run.created_at = _next_age(tx, row)
    runs.add(tx, run)
    webhooks.post(tx, run.id, run.options.webhook, state)
    return run.id


def trigger(tx: Tx, given: str, origin: Origin) -> RunRow:
    """Run it once now, whatever its overlap policy, and leave its timing as it is."""

    def create(id: str) -> str:
        row = queries.get(tx, given, lock=True)
        queries.change(tx, row, last_run_id=_run(tx, id, row, ScheduleSpec.parse(row.spec), tx.now, Overlap.ALLOW))
        return id

    return runs.get(tx, once(tx, origin, "run", create))


def backfill(tx: Tx, given: str, span: Backfill, origin: Origin) -> list[RunRow]:
    """Run the past occurrences in a span that have no run yet: one after another, unless overlap is allowed."""

    def create(_: str) -> str:
        row = queries.get(tx, given, lock=True)
        spec, calendar = ScheduleSpec.parse(row.spec), Calendar(**row.calendar)
        start, end = instant(span.start, calendar.tz), instant(span.end, calendar.tz)
        if start > min(end, tx.now):
            raise InvalidInput("A backfill's start must be in the past, and not after its end.")
        # What is due but not yet fired is left to the schedule itself.
        end = min(end, tx.now, (row.next_at or end + 1) - 0.001)
        dues = list(islice(takewhile(lambda due: due <= end, calendar.after(start - 0.001)), MAX_BACKFILL + 1))
        if len(dues) > MAX_BACKFILL:
            raise InvalidInput(f"One backfill covers up to {MAX_BACKFILL} occurrences. Split the span.")
        done = runs.occurrences_run(tx, row.id, start, end)
        overlap = Overlap.ALLOW if spec.overlap is Overlap.ALLOW else Overlap.QUEUE
        return " ".join(_run(tx, new_id("run"), row, spec, due, overlap) for due in dues if due not in done)

    return [runs.get(tx, id) for id in once(tx, origin, "run", create).split()]
