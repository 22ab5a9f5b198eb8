"""A worker takes the best queued run of a route."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from seams.domain.admission import admitted
from seams.domain.backoff import backoff
from seams.domain.compatibility import unknown_in
from seams.domain.metrics import START_TIME
from seams.ledger import fleet, limits, snapshots
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet import Claimant
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.row import RunRow
from seams.records.notices import Channel
from seams.records.resources import Resources
from seams.records.routes import ADRIFT, Route
from seams.records.runs import Reason, Result, State
from seams.records.waits import Wait, WaitKind

MAX_PASSED_OVER = 25
MAX_CRASHES = 5


@dataclass
class Claimed:
    run: RunRow | None = None
    backlog: dict[str, bool] = field(default_factory=dict)
    """For each route that was looked at, whether runs are still queued on it."""
    blocked: bool = False
    """None of the runs that ask for resources was admitted."""


class Line:
    """The first queued runs of a route, which the claims that share a transaction lock together."""

    def __init__(self, route: str, claims: int) -> None:
        self.route, self._count = route, claims + 1
        self._locked: deque[Sequence[Any]] = deque()
        self._more = True

    def __bool__(self) -> bool:
        return bool(self._locked) or self._more

    def first(self, tx: Tx, worker: Claimant) -> RunRow | None:
        if len(self._locked) < 2 and self._more:
            self._locked = deque(queries.lock_best(tx, self.route, worker.id, self._count))
            self._more, self._count = len(self._locked) == self._count, 2
        return RunRow.of(self._locked[0]) if self._locked else None

    def advance(self) -> None:
        self._locked.popleft()


def claim(
    tx: Tx,
    worker: Claimant,
    routes: Sequence[str],
    relay: bool = False,
    after: RunRow | None = None,
    shared: Line | None = None,
) -> Claimed:
    """With `relay`, the claim has used up a message, and replaces it if more runs are queued.

    `after` has ended in this transaction, and locked its limits. To lock others now would be out of order, so a run
    that has others is left to a claim of its own.
    """
    claimed, route = Claimed(), routes[0]
    if len(routes) > 1:
        ranks = {each: rank for each in routes if (rank := queries.rank_of_best(tx, each))}
        claimed.backlog = {each: each in ranks for each in routes}
        route = min(ranks, key=ranks.__getitem__, default=route)
    line = Line(route, 1) if shared is None else shared
    for _ in range(MAX_PASSED_OVER):
        if not (best := line.first(tx, worker)) or (after and not set(best.limit_names) <= set(after.limit_names)):
            break
        line.advance()
        if _take(tx, worker, best):
            claimed.run = best
            break
    claimed.backlog[route] = bool(line)
    if relay and claimed.backlog[route]:
        tx.tell(Channel.ROUTE, route)
    return claimed


def claim_several(tx: Tx, worker: Claimant, route: str, most: int) -> list[Claimed]:
    """For one message, which is replaced if more runs are queued."""
    line = Line(route, most)
    claims = [claim(tx, worker, [route], shared=line)]
    while len(claims) < most and line and (last := claims[-1].run):
        claims.append(claim(tx, worker, [route], after=last, shared=line))
    if line:
        tx.tell(Channel.ROUTE, route)
    return claims


def claim_after(tx: Tx, worker: Claimant, ended: Sequence[tuple[RunRow, Sequence[str]]]) -> list[Claimed | None]:
    """The next run for the slot of each of these, from its routes."""
    routes = {route for _, among in ended for route in among}
    shared = Line(min(routes), sum(bool(among) for _, among in ended)) if len(routes) == 1 else None
    return [claim(tx, worker, among, after=run, shared=shared) if among else None for run, among in ended]


def claim_within(tx: Tx, worker: Claimant, routes: Sequence[str], free: Resources, relay: bool) -> Claimed:
    """A claim among routes of which some ask for resources. A message that it has used up was for the first."""
    ranks = {each: rank for each in routes if (rank := queries.rank_of_best(tx, each))}
    fitting = list(admitted(sorted(ranks, key=ranks.__getitem__), free))
    claimed = claim(tx, worker, fitting[:1]) if fitting else Claimed()
    claimed.backlog = {each: each in ranks for each in routes} | claimed.backlog
    claimed.blocked = not any(Route.parse(each).capacity.resources for each in fitting)
    if relay and claimed.backlog[routes[0]]:
        tx.tell(Channel.ROUTE, routes[0])
    return claimed


def _take(tx: Tx, worker: Claimant, run: RunRow) -> bool:
    # What a run leaves open is cancelled a chunk at a time, and none of it may start meanwhile.
    if run.parent_id and (by := _stopped_by(tx, run.parent_id)):
        queries.note(tx, run, collected=True)
        lifecycle.stop(tx, run, by)
        return False
    handler = lifecycle.HANDLERS[run.kind]
    if newer := unknown_in(handler.spec_type, run.spec):
        run.route = Route.parse(run.route or "").requiring(newer).text
        lifecycle.enqueue(tx, run)
        return False
    if workspace := run.options.workspace:
        stale = workspace in fleet.old_folders_on(tx, worker.volume)
        binds = handler.binds_workspace_when_claimed(workspace) and not (stale or snapshots.is_own(workspace))
        volume = fleet.bind(tx, workspace, worker.volume) if binds else fleet.volume_of(tx, workspace)
        if volume not in (None, worker.volume, ADRIFT):
            lifecycle.enqueue(tx, run)
            return False
        if stale:
            tx.tell(Channel.WORKER, worker.id)
            lifecycle.hold(tx, run, Reason.RETRY, Wait(WaitKind.TIMER, deadline=tx.now + 1))
            return False
        if not workspace.startswith("ses_"):
            fleet.note_use(tx, workspace)
    if refusal := limits.admit(tx, run):
        lifecycle.hold(tx, run, *refusal)
    else:
        if run.started_at is None:
            tx.count(START_TIME, tx.now - run.created_at, run.kind)
        seize(tx, worker, run, claimed_at=tx.now, started_at=run.started_at or tx.now)
    limits.pass_on(tx, run)
    return not refusal


def _stopped_by(tx: Tx, parent_id: str) -> str | None:
    """In whose name its children are to be cancelled, if they are."""
    if not (parent := queries.ending_of(tx, parent_id)):
        return None
    over = parent.finished_at is not None and lifecycle.HANDLERS[parent.kind].children_end_with_it
    return parent.cancelled_by or (parent_id if over else None)


def seize(tx: Tx, worker: Claimant, run: RunRow, **values: float) -> None:
    held: dict[str, Any] = {
        "worker_id": worker.id,
        "worker": worker.name,
        "holder": worker.holder,
        "epoch": run.epoch + 1,
    }
    if snapshots.is_own(run.spec.get("workspace")):
        unwatched_at = run.memo.unwatched_at if run.memo.watched == run.epoch else tx.now
        held["memo"] = run.memo.but(watched=run.epoch + 1, unwatched_at=unwatched_at)
    lifecycle.move(tx, run, State.RUNNING, None, **held, **values)


def bind_workspace(tx: Tx, held: lifecycle.Claim, volume: str) -> bool:
    """False if the run's workspace is on another volume."""
    return fleet.bind(tx, lifecycle.fence(tx, held).options.workspace or "", volume) == volume


def requeue(tx: Tx, run: RunRow, crashes: int, pause: bool) -> None:
    """Queue a run whose worker is gone, unless it seems to be what kills its workers."""
    if crashes >= MAX_CRASHES:
        error = f"{crashes} workers in a row died while they had this {run.kind}, last {run.worker}. See its log."
        lifecycle.fail(tx, run, Reason.LOST, error)
    elif pause and crashes > 2:
        # Runs that merely shared a worker with the one that kills it must not come back in step with it.
        wait = Wait(WaitKind.TIMER, deadline=tx.now + backoff(crashes - 2, tx.grace / 8))
        lifecycle.hold(tx, run, Reason.RETRY, wait, crashes=crashes)
    else:
        lifecycle.enqueue(tx, run, crashes=crashes)


def hand_back(tx: Tx, held: lifecycle.Claim, so_far: Result | None = None) -> None:
    """Return a run to its queue. It costs no attempt. One that was cancelled ends, with what it has `so_far`."""
    run = lifecycle.fence(tx, held)
    if run.cancelled_by:
        lifecycle.end(tx, run, State.CANCELLED, None, so_far or Result())
    else:
        lifecycle.enqueue(tx, run)
