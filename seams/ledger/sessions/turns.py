"""The commits of a turn, from its first event to its last.

While a turn runs, only its worker appends to the session's log. So a worker that names the last event it knows can
repeat a commit whose answer it never got: if the log is longer, the commit went through.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from seams.domain.metrics import SPEND, TOKENS
from seams.ledger import approvals, limits, runs, snapshots, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, RunRow
from seams.ledger.sessions import events, log, queries
from seams.ledger.sessions.queries import SessionRow
from seams.ledger.snapshots import Sighting
from seams.records.budgets import Budget
from seams.records.events import (
    Event,
    Fact,
    ModelAnswered,
    ModelInterrupted,
    ToolFinished,
    ToolStarted,
    TurnStarted,
    UserSaid,
    wakes,
)
from seams.records.options import TurnSpec
from seams.records.parking import Parking
from seams.records.runs import ModelTrouble, Reason, Result, State, Usage
from seams.records.sessions import Approval
from seams.records.waits import Wait, WaitKind


@dataclass(frozen=True)
class Progress:
    events: list[Event]
    cancelled: bool
    exhausted: str | None = None
    """Which budget leaves no room for another model request: the turn's own, or an ancestor's."""
    limited: bool = False
    """A limit on tokens or money leaves none."""
    cap: str | None = None
    """A budget or limit of money that the next request counts against."""


def begin_turn(
    tx: Tx, held: Claim, budget: Budget, notes: Sequence[UserSaid] = (), seen: Sighting | None = None
) -> Progress:
    """Start a turn or resume it, and return all of the log that still matters."""
    run, session, _ = queries.fence(tx, held)
    snapshots.record(tx, run.id, seen)
    if not run.memo.begun:
        runs.note(tx, run, begun=True, budget=budget.model_dump(mode="json", exclude_none=True))
        spec = TurnSpec.lenient(run.spec)
        message = UserSaid(text=spec.text, source=run.memo.source, images=[each.stored() for each in spec.images])
        log.append(tx, session, run.id, [TurnStarted(), *queries.take_unread(tx, session.id), message, *notes])
    return Progress(events.events_after(tx, session.id, session.history_from - 1), bool(run.cancelled_by))


def commit_step(
    tx: Tx,
    held: Claim,
    seq: int,
    facts: Sequence[Fact],
    *,
    asking: bool = False,
    progressed: bool = False,
    seen: Sighting | None = None,
) -> Progress:
    """Append facts. If the model is to be `asking` next, also the unread messages, and check the budgets.

    A turn that has `progressed`, by getting a tool's own result, is not what killed the workers before.
    """
    run, session, has_unread = queries.fence(tx, held)
    if session.seq > seq:
        new = events.events_after(tx, session.id, seq)
    else:
        unread = queries.take_unread(tx, session.id) if has_unread and asking and not run.cancelled_by else []
        if run.cancelled_by:  # its worker learns that from this commit, and starts nothing
            facts = [fact for fact in facts if not isinstance(fact, ToolStarted)]
        snapshots.record(tx, run.id, seen)
        new = _append(tx, run, session, [*facts, *unread])
        if progressed and run.crashes:
            runs.change(tx, run, crashes=0)
    if not asking:
        return Progress(new, bool(run.cancelled_by))
    lineage = _lineage(tx, run)
    return Progress(new, bool(run.cancelled_by), _exhausted(tx, lineage), limits.spent(tx, run), _cap(tx, lineage))


def report_progress(
    tx: Tx, held: Claim, seq: int, facts: Sequence[Fact], asked: Sequence[Approval], seen: Sighting | None
) -> Progress:
    """Append what an outside agent has done, and put its questions to a person while it keeps its slot."""
    run, session, _ = queries.fence(tx, held)
    if session.seq > seq:
        new = events.events_after(tx, session.id, seq)
    else:
        snapshots.record(tx, run.id, seen)
        new = _append(tx, run, session, facts)
        for approval in asked:
            approvals.request(tx, approval)
        if run.crashes and any(isinstance(fact, ToolFinished) and not fact.is_error for fact in facts):
            runs.change(tx, run, crashes=0)
    return Progress(new, bool(run.cancelled_by), _exhausted(tx, _lineage(tx, run)))


def note_trouble(tx: Tx, held: Claim, trouble: ModelTrouble | None) -> None:
    run = runs.fence(tx, held)
    runs.note(tx, run, model_trouble=trouble and trouble.model_dump(mode="json"), troubled_epoch=run.epoch)


def keep_home(tx: Tx, held: Claim, snapshot: str) -> None:
    """That of an outside agent."""
    run = runs.fence(tx, held)
    snapshots.mark(tx, queries.get(tx, run.session_id).id, snapshots.HOME, snapshot)


def bound_on_usage(tx: Tx, run_id: str) -> str | None:
    """A budget of tokens or money, or a limit of money, that the turn counts against."""
    lineage = _lineage(tx, runs.get(tx, run_id))
    budgets = (Budget.lenient(each.memo.budget or {}) for each in lineage)
    return _cap(tx, lineage) or next((f"the budget of {each.tokens:,} tokens" for each in budgets if each.tokens), None)


def _lineage(tx: Tx, run: RunRow) -> list[RunRow]:
    parent = runs.find(tx, run.parent_id) if run.parent_id and run.owner_id else None
    return [run, *_lineage(tx, parent)] if parent and parent.session_id else [run]


def _append(tx: Tx, run: RunRow, session: SessionRow, facts: Sequence[Fact]) -> list[Event]:
    steps, usage = sum(isinstance(fact, ModelAnswered) for fact in facts), log.usage_in(facts)
    if steps or usage.tokens or usage.cost:
        for each in _lineage(tx, run):
            runs.change(tx, each, steps=each.steps + steps, usage=(Usage(**each.usage or {}) + usage).model_dump())
        limits.charge(tx, run, usage)
        tx.count(TOKENS, usage.input_tokens, run.agent, "input")
        tx.count(TOKENS, usage.output_tokens, run.agent, "output")
        tx.count(SPEND, usage.cost, run.agent)
        if run.memo.model_failures:
            runs.note(tx, run, model_failures=0)
        if steps and run.memo.model_trouble:
            runs.note(tx, run, model_trouble=None)
    return log.append(tx, session, run.id, facts)


def _cap(tx: Tx, lineage: list[RunRow]) -> str | None:
    for each in lineage:
        if spend := Budget.lenient(each.memo.budget or {}).spend:
            return f"the budget of ${spend:g}"
    return next((f"the limit {name}" for name in limits.on_spending(tx, lineage[0])), None)


def _exhausted(tx: Tx, lineage: list[RunRow]) -> str | None:
    for each in lineage:
        elapsed = timedelta(seconds=tx.now - (each.started_at or tx.now))
        if part := Budget.lenient(each.memo.budget or {}).exhausted(each.steps, Usage(**each.usage or {}), elapsed):
            return f"{'its' if each is lineage[0] else f'{each.id} reached its'} budget of {part}"
    return None


def park_turn(tx: Tx, held: Claim, parking: Parking, seen: Sighting | None = None) -> bool:
    """False, and the turn goes on, if a message has come that should end the wait."""
    run = runs.fence(tx, held)
    snapshots.record(tx, run.id, seen)
    session = queries.get(tx, run.session_id)
    if run.cancelled_by:
        runs.end(tx, run, State.CANCELLED)
        return True
    awaited = {wait.key for wait in parking.until}
    for unread in queries.unread(tx, session.id):
        if unread.about not in awaited and wakes(unread.message["source"], parking.reason):
            return False
    _append(tx, run, session, parking.facts)
    for approval in parking.approvals:
        approvals.request(tx, approval)
    asked = approvals.of_run(tx, run.id, [wait.key for wait in parking.until if wait.kind is WaitKind.APPROVAL])
    if parking.until and all(approval.state == "pending" for approval in asked):
        runs.hold(
            tx,
            run,
            parking.reason,
            *parking.until,
            memo=run.memo.but(model_failures=parking.model_failures or run.memo.model_failures),
        )
    else:
        runs.enqueue(tx, run)
    if parking.deadline:
        waits.add(tx, run, Wait(WaitKind.END, deadline=parking.deadline))
    return True


def finish_turn(
    tx: Tx,
    held: Claim,
    state: State,
    reason: Reason | None,
    result: Result,
    facts: Sequence[Fact] = (),
    seen: Sighting | None = None,
) -> bool:
    """False, and the turn goes on, if it would succeed with a message unread."""
    run = runs.fence(tx, held)
    snapshots.record(tx, run.id, seen)
    session = queries.get(tx, run.session_id)
    if run.cancelled_by:
        state, reason, result = State.CANCELLED, None, Result(answer=result.answer)
    if state is State.SUCCEEDED and queries.unread(tx, session.id):
        return False
    if run.memo.begun:
        _append(tx, run, session, facts)
    runs.end(tx, run, state, reason, result)
    return True


def hand_back_turn(tx: Tx, held: Claim, cut_short: Sequence[ModelInterrupted], seen: Sighting | None = None) -> None:
    if cut_short or seen:
        run = runs.fence(tx, held)
        snapshots.record(tx, run.id, seen)
        log.append(tx, queries.get(tx, run.session_id), run.id, cut_short)
    runs.hand_back(tx, held, Result(answer=cut_short[0].text if cut_short else None))
