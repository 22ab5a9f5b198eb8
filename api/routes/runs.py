"""Submitting, finding and steering runs."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import Query

from seams.broker.listener import Bell
from seams.errors import InvalidInput
from seams.ledger import Origin, Tx, jobs, runs, schedules, sessions
from seams.records.base import Page
from seams.records.batches import JobBatch
from seams.records.durations import parse_duration
from seams.records.moments import Moment, seconds_of
from seams.records.notices import Channel, Notice
from seams.records.options import JobSpec, NewTurn
from seams.records.runs import Attempt, Kind, Options, Run, State, Why
from seams.records.webhooks import named_in

from ..backend import From, PageSize, Service, Word
from ..images import stored_images
from ..routing import router_for

MAX_WAIT = 300
STOPPED_WITHIN = 2.0

router = router_for("runs")


def submit_job(tx: Tx, spec: JobSpec, origin: Origin) -> Run:
    return runs.show(tx, jobs.submit_job(tx, spec, origin))


@router.post("/jobs", status_code=201)
async def create_job(spec: JobSpec, origin: From, service: Service) -> Run:
    service.allow(spec.webhook)
    writer = service.ledger if spec.after or spec.fetch else service.ledger.group_commit
    return await writer.awrite(submit_job, spec, origin)


def submit_jobs(tx: Tx, batch: JobBatch, origin: Origin) -> Page[Run]:
    return runs.present_made(tx, jobs.submit_jobs(tx, batch.jobs, origin))


@router.post("/jobs/batch", status_code=201)
async def create_jobs(batch: JobBatch, origin: From, service: Service) -> Page[Run]:
    """Up to 1,000 jobs, all or none. The answer has their runs in the same order."""
    service.allow(*(spec.webhook for spec in batch.jobs))
    return await service.ledger.awrite(submit_jobs, batch, origin)


@router.post("/turns", status_code=201)
async def create_turn(spec: NewTurn, origin: From, service: Service) -> Run:
    """A new session and its first message."""
    service.allow(spec.webhook)
    async with stored_images(service, spec):
        turn = await service.ledger.awrite(sessions.submit_turn, spec, origin)
    return await service.ledger.aread(runs.show, turn)


@router.get("/runs")
async def list_runs(
    service: Service,
    state: Annotated[list[State], Query()] = [],  # noqa: B006
    kind: Kind | None = None,
    tag: Word = None,
    name: Word = None,
    q: Word = None,
    parent_id: Word = None,
    schedule_id: Word = None,
    session_id: Word = None,
    owner_id: Word = None,
    reason: Word = None,
    worker: Word = None,
    submitted_by: Word = None,
    since: Moment = None,
    until: Moment = None,
    ended_since: Moment = None,
    limit: PageSize = 50,
    cursor: Word = None,
) -> Page[Run]:
    """Newest first. `q` is a part of the id, the name, the command or the message, and with `parent_id` also of the
    item. With that, `worker`, `submitted_by` or `ended_since`, one page looks among 10,000 runs, so it may be short or
    empty and still have a cursor.

    `since` and `until` bound when a run was created. Like `ended_since`, each is a time or how long ago, such as `2h`.

    `owner_id` is the whole id of a session, and finds the jobs and subagents that its agent started.
    """

    def read(tx: Tx) -> Page[Run]:
        schedule = schedule_id and schedules.id_in_runs(tx, schedule_id)
        session = session_id and sessions.resolve(tx, session_id)
        times = (seconds_of(each, tx.now) for each in (since, until, ended_since))
        wanted = runs.Filter(
            state, kind, tag, name, q, parent_id, schedule, session, owner_id, reason, worker, submitted_by, *times
        )
        return runs.page(tx, wanted, limit, cursor)

    return await service.ledger.aread(read)


def _seconds(wait: str | None) -> float:
    try:
        return min(MAX_WAIT, parse_duration(wait).total_seconds()) if wait and wait.strip("0.s") else 0
    except InvalidInput as error:
        raise InvalidInput(f"wait: {error}") from None


@router.get("/runs/{id}")
async def get_run(id: str, service: Service, wait: Word = None) -> Run:
    """`wait` holds the request for up to that long, and at most five minutes, until the run has ended."""
    deadline, bell = time.monotonic() + _seconds(wait), Bell(service.listener)

    def ring_if_over(notice: Notice) -> None:
        if not notice.data:
            bell.ring()

    while True:
        with service.listener.on(Channel.RUN, id, ring_if_over):
            run = await service.ledger.aread(runs.show, id)
            if run.state.final or time.monotonic() >= deadline:
                return run
            if id == run.id:
                await bell.wait(deadline - time.monotonic())
            id = run.id


@router.get("/runs/{id}/why")
async def explain_run(id: str, service: Service) -> Why:
    return await service.ledger.aread(runs.why, id)


@router.get("/runs/{id}/options")
async def get_options(id: str, service: Service) -> Options:
    return await service.ledger.aread(runs.options, id)


@router.get("/runs/{id}/attempts")
async def list_attempts(id: str, service: Service) -> Page[Attempt]:
    """Those before the current one."""
    return await service.ledger.aread(runs.attempts, id)


@router.post("/runs/{id}/cancel")
async def cancel_run(id: str, origin: From, service: Service) -> Run:
    """A running run ends once its worker has stopped it. No step or item of a workflow starts after the answer."""
    run = await service.ledger.awrite(runs.cancel, id, origin.by)
    # A worker that had just claimed an item starts it unless it hears of the cancel first.
    deadline = time.monotonic() + STOPPED_WITHIN
    while time.monotonic() < deadline and await service.ledger.aread(runs.is_stopping, run):
        await asyncio.sleep(0.02)
    return await service.ledger.aread(runs.show, run)


@router.post("/runs/{id}/retry", status_code=201)
async def retry_run(id: str, origin: From, service: Service, in_workflow: bool = False) -> Run:
    """A failed step or item takes its place in its workflow, or in a retry of that. Where it cannot, it runs alone and
    has a warning. With `in_workflow` it is refused instead, and later steps that have run on the failure run again.
    """
    run, warnings = await service.ledger.awrite(runs.retry, id, origin, in_workflow)
    return (await service.ledger.aread(runs.show, run)).model_copy(update={"warnings": warnings})


@router.post("/runs/{id}/rerun", status_code=201)
async def rerun_job(id: str, changes: dict[str, Any], origin: From, service: Service) -> Run:
    """A new job with this one's options, but for the body's. Null clears one. `env` and `labels` change by name.

    Only whoever gave its variables, or an admin, can keep them.
    """
    service.allow(*named_in(changes))
    return await service.ledger.aread(runs.show, await service.ledger.awrite(jobs.rerun_job, id, changes, origin))
