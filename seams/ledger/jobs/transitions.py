"""A job's submission, its output, its ending and its retries."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seams.domain.backoff import backoff
from seams.domain.merge_patch import merged
from seams.domain.metrics import LOST
from seams.domain.unsent_output import without_remark
from seams.errors import Conflict, InvalidInput, NotFound
from seams.ledger import artifacts, fleet, runs, snapshots
from seams.ledger.artifacts import Growth
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, Memo, RunRow
from seams.records.ids import id_series
from seams.records.notices import Channel
from seams.records.options import JobSpec
from seams.records.routes import LaneName
from seams.records.runs import Kind, Reason, Result, State
from seams.records.waits import Wait, WaitKind


@dataclass(frozen=True)
class Ending:
    result: Result
    failure: Reason | None = None
    cancelled: bool = False
    unconfirmed: bool = False
    """The keeper ended it for want of word from the ledger, which is not the job's fault."""
    unprepared: bool = False
    """Its clone or its `setup` failed, which is retried as its command's failure would be."""
    output: Sequence[Growth] = ()
    listed: str | None = None
    """All of a long output that gives a fan-out its items, since a transition cannot reach the spill store."""
    seen: snapshots.Sighting | None = None
    """Of a job in a session's own folder."""


def draft_job(tx: Tx, id: str, spec: JobSpec, route: str | None = None, **fields: Any) -> RunRow:
    shell = None if spec.shell == "bash" else spec.shell
    route = route or runs.route_of(LaneName.JOB, spec, agent=fields.get("agent"), shell=shell, provider=spec.provider)
    if spec.function:
        fields["memo"] = fields.get("memo", Memo()).but(function=spec.function.label)
    line = spec.command if isinstance(spec.command, str) else shlex.join(spec.command)
    return runs.draft(tx, id, Kind.JOB, spec, line, command=spec.command, route=route, **fields)


def new_job(tx: Tx, id: str, spec: JobSpec, delay: float = 0, **fields: Any) -> RunRow:
    runs.check_options(tx, spec)
    return runs.launch(tx, draft_job(tx, id, spec, **fields), spec, delay, direct=True)


def submit_job(tx: Tx, spec: JobSpec, origin: Origin) -> RunRow:
    made: list[RunRow] = []

    def create(id: str) -> str:
        made.append(new_job(tx, id, spec, submitted_by=origin.by))
        return id

    id = once(tx, origin, "run", create)
    return made[0] if made and not tx.due else runs.current(tx, id)


def submit_jobs(tx: Tx, specs: Sequence[JobSpec], origin: Origin) -> list[RunRow]:
    """All or none. They are queued in their order."""
    made: list[RunRow] = []

    def create(batch: str) -> str:
        for at, (id, spec) in enumerate(zip(id_series("run", batch, len(specs)), specs, strict=True)):
            try:
                made.append(new_job(tx, id, spec, submitted_by=origin.by, created_at=tx.now + at * runs.TICK))
            except (InvalidInput, NotFound) as error:
                raise type(error)(f"jobs, item {at + 1}: {error}") from None
        return batch

    if not specs:
        return []
    batch = once(tx, origin, "batch", create)
    try:
        return made if made and not tx.due else [runs.current(tx, id) for id in id_series("run", batch, len(specs))]
    except NotFound:
        raise Conflict(
            f"The jobs of the idempotency key {origin.key!r} were accepted, and some of them have expired since. "
            "To run them again, use a new key."
        ) from None


def rerun_job(tx: Tx, given: str, changes: dict[str, Any], origin: Origin) -> RunRow:
    """A new job with the options of another, which need not have ended, changed by a merge patch."""

    def create(id: str) -> str:
        old = runs.get(tx, given)
        if old.kind is not Kind.JOB or old.memo.function:
            raise Conflict(f"{old.id} is not a command's job, so it cannot be edited. Retry it, or submit another.")
        runs.check_variables(tx, old, changes, origin)
        stored, fields = runs.options_to_repeat(tx, old, origin.by)
        return new_job(tx, id, JobSpec.restore(merged(stored, changes)), agent=old.agent, **fields).id

    return runs.current(tx, once(tx, origin, "run", create))


def may_retry(run: RunRow, spec: JobSpec, failure: Reason) -> bool:
    return run.retried < spec.retries and failure in spec.retry_on


def finish_job(
    tx: Tx, held: Claim, ending: Ending, worker: fleet.Claimant | None = None, routes: Sequence[str] = ()
) -> runs.Claimed | None:
    """Given routes, the worker claims its next run in the same commit."""
    _record(tx, run := runs.fence(tx, held), ending)
    return runs.claim(tx, worker, routes, after=run) if worker and routes else None


def finish_jobs(
    tx: Tx, finished: Sequence[tuple[Claim, Ending, fleet.Claimant, Sequence[str]]]
) -> list[runs.Claimed | None]:
    """The same for several of one worker's that have neither a family nor limits, in two round trips for all."""
    claims, endings, workers, routes = zip(*finished, strict=True)
    ended = runs.fence_all(tx, claims)
    for run, ending in zip(ended, endings, strict=True):
        _record(tx, run, ending)
    return runs.claim_after(tx, workers[0], list(zip(ended, routes, strict=True)))


def _record(tx: Tx, run: RunRow, ending: Ending) -> None:
    for growth in ending.output:
        artifacts.grow_spill(tx, growth)
    if ending.listed is not None:
        runs.note(tx, run, listed=ending.listed)
    snapshots.record(tx, run.id, ending.seen)
    _conclude(tx, run, ending)


def _conclude(tx: Tx, run: RunRow, ending: Ending) -> None:
    if ending.failure is Reason.LOST:
        tx.count(LOST, 1, run.kind)
    if ending.cancelled or (run.cancelled_by and ending.failure):
        runs.end(tx, run, State.CANCELLED, None, ending.result)
    elif ending.failure is None:
        runs.end(tx, run, State.SUCCEEDED, None, ending.result)
    elif ending.unconfirmed or may_retry(
        run, JobSpec.lenient(run.spec), Reason.EXIT if ending.unprepared else ending.failure
    ):
        facts = {"attempt": run.attempt, "reason": ending.failure, "worker": run.worker}
        times = {"started_at": run.claimed_at, "finished_at": tx.now}
        runs.keep_attempt(tx, run.id, run.attempt, ending.result.stored() | facts | times)
        retried = run.retried + (not ending.unconfirmed)
        pause = Wait(WaitKind.TIMER, deadline=tx.now + (0 if ending.unconfirmed else backoff(retried)))
        runs.hold(tx, run, Reason.RETRY, pause, attempt=run.attempt + 1, retried=retried, crashes=0)
    else:
        runs.end(tx, run, State.FAILED, ending.failure, ending.result)


def never_began(tx: Tx, held: Claim) -> None:
    """The keeper has no record of an adopted job, so it may start afresh, at the cost of no attempt."""
    run = runs.fence(tx, held)
    if run.cancelled_by:
        runs.end(tx, run, State.CANCELLED)
    else:
        runs.requeue(tx, run, run.crashes, pause=True)


def give_up(tx: Tx, run: RunRow) -> None:
    error = f"The worker {run.worker} was lost and did not come back in time, so the job's outcome is unknown."
    _conclude(tx, run, Ending(Result(error=error), Reason.LOST))


def lacks_output(tx: Tx, run_id: str, attempt: int) -> bool | None:
    """Whether the ledger wants the spool of an attempt. None if the attempt is not over, so that it must be left."""
    if not (run := runs.find(tx, run_id)):
        return False
    if run.attempt == attempt and not run.state.final:
        return None
    result = (run.result or {}) if run.attempt == attempt else runs.earlier_attempts(tx, run_id).get(attempt)
    return result is not None and ("stdout" not in result or bool(result.get("unsent")))


def attach_output(
    tx: Tx, run_id: str, attempt: int, late: Result, output: Sequence[Growth], listed: str | None = None
) -> None:
    """Add the output of an attempt that ended without it. Its state stays as it is."""
    if not (run := runs.lock(tx, run_id)):
        return
    for growth in output:
        artifacts.grow_spill(tx, growth)
    streams = late.model_dump(mode="json", include={"stdout", "stderr", "unsent"}) | ({"cut": True} if late.cut else {})

    def completed(result: dict[str, Any]) -> dict[str, Any]:
        if result.get("may_still_run"):  # a worker has read the command's output to its end
            result = result | {"may_still_run": False, "error": None}
        return result | streams | ({} if late.unsent else {"error": without_remark(result.get("error"))})

    if run.attempt == attempt:
        runs.change(tx, run, result=completed(run.result or {}))
        if listed is not None:
            runs.note(tx, run, listed=listed)
    elif record := runs.earlier_attempts(tx, run_id).get(attempt):
        runs.keep_attempt(tx, run_id, attempt, completed(record))
    tx.tell(Channel.OUTPUT, run_id)
