"""Turns, as a kind of run."""

from typing import Any

from seams.domain.metrics import LOST
from seams.errors import InvalidInput
from seams.ledger import approvals, fleet, runs, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Handler, RunRow
from seams.ledger.sessions import children, log, messages, queries
from seams.records.events import Source
from seams.records.notices import Channel
from seams.records.options import Mode, TurnSpec
from seams.records.routes import Route
from seams.records.runs import Kind, Reason, Run, State, Usage
from seams.records.schedules import ScheduledTurn
from seams.records.waits import Wait, WaitKind

CHILDREN_AT_ONCE = 25


class TurnHandler(Handler[TurnSpec]):
    kind, spec_type = Kind.TURN, TurnSpec
    has_children = True

    def created(self, tx: Tx, id: str, request: ScheduledTurn, delay: float = 0, **fields: Any) -> str:
        named = request.session_id
        session = queries.lock(tx, named) if named else messages.new_session(tx, request, request.agent)
        source: Source = "schedule" if "schedule_id" in fields else "user"
        return messages.deliver(tx, id, session, request, source, delay, **fields)

    def released(self, tx: Tx, run: RunRow) -> None:
        """A session has one turn under way at a time."""
        session = queries.get(tx, run.session_id)
        if session.turn_id not in (None, run.id):
            runs.move(tx, run, State.WAITING, Reason.SESSION_BUSY)
            return waits.add(tx, run, Wait(WaitKind.SESSION, session.id), ahead=self.spec(run).mode is Mode.INTERRUPT)
        if session.turn_id is None:
            if session.updated_at < tx.now:  # an earlier release leaves them behind
                log.drop_steering(tx, session, None)
            queries.change(tx, session, turn_id=run.id)
        return runs.enqueue(tx, run)

    def queued(self, tx: Tx, run: RunRow) -> None:
        """No worker keeps the time of a turn that waits for a volume, so the ledger does."""
        if (timeout := run.spec.get("timeout")) and Route.parse(run.route or "").affinity.volume:
            waits.add(tx, run, Wait(WaitKind.END, deadline=(run.started_at or tx.now) + timeout))

    def woken(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        if run.state is not State.RUNNING and any(wait.kind is WaitKind.END for wait in due):
            if run.state is State.QUEUED and (volume := fleet.lost_volume(tx, run.route)):
                error = f"It ran out of time while it waited for the volume {volume}, which has no live worker."
                return runs.fail(tx, run, Reason.TIMEOUT, error)
            if run.started_at is None:  # waiting for a slot or a limit takes none of its time
                self.queued(tx, run)
                due = [wait for wait in due if wait.kind is not WaitKind.END]
        return super().woken(tx, run, due)

    def binds_workspace_when_claimed(self, workspace: str) -> bool:
        """A session's own binds only when a tool touches it, so that a turn without tools can run anywhere."""
        return not workspace.startswith("ses_")

    def resumed(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        """A parked turn goes on as soon as any of its waits is over."""
        if run.started_at is None:
            return super().resumed(tx, run, due)
        for wait in due:
            if wait.kind is WaitKind.APPROVAL and wait.deadline != waits.WOKEN:
                approvals.close(tx, wait.key, "expired")
        waits.clear_holding(tx, run.id)
        return runs.enqueue(tx, run)

    def abandoned(self, tx: Tx, run: RunRow, crashed: bool) -> None:
        tx.count(LOST, int(crashed), run.kind)
        runs.requeue(tx, run, run.crashes + crashed, pause=crashed)

    def ended(self, tx: Tx, run: RunRow) -> None:
        approvals.withdraw(tx, run.id)
        if not run.session_id:  # a workflow's turn has none until its step begins
            return
        session = queries.get(tx, run.session_id)
        if session.turn_id == run.id and run.state is not State.SUCCEEDED:
            _note_dropped(tx, run, log.drop_steering(tx, session, run.id))
        if run.memo.begun:
            log.close_turn(tx, session, run)
        if session.turn_id in (None, run.id):
            queries.change(tx, session, turn_id=None)
            waits.wake_first(tx, WaitKind.SESSION, session.id, 1, by_priority=False)
        tx.tell(Channel.SESSION, session.id)

    def wound_up(self, tx: Tx, run: RunRow) -> bool:
        if run.state is State.SUCCEEDED:
            return True
        # A background job is worth finishing after its turn has failed, but not after a person has cancelled that.
        kinds = list(Kind) if run.state is State.CANCELLED else [self.kind]
        children = runs.children_to_cancel(tx, run.id, kinds, CHILDREN_AT_ONCE)
        for child in filter(None, (runs.lock(tx, id) for id in children)):
            runs.note(tx, child, collected=True)
            runs.stop(tx, child, run.cancelled_by or run.id)
        if len(children) == CHILDREN_AT_ONCE:
            waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=waits.WOKEN))
        return len(children) < CHILDREN_AT_ONCE

    def child_ended(self, tx: Tx, run: RunRow, child: RunRow) -> None:
        children.tell_owner(tx, run, child)

    def retried(self, tx: Tx, id: str, old: RunRow, by: str) -> str:
        if not old.session_id:
            raise runs.not_repeatable(old)
        stored, fields = runs.options_to_repeat(tx, old, by)
        session, turn = queries.lock(tx, old.session_id), TurnSpec.restore(stored | {"mode": Mode.QUEUE})
        return messages.deliver(tx, id, session, turn, "user", **fields)

    def check(self, tx: Tx, request: ScheduledTurn) -> None:
        if request.session_id:
            session = queries.get(tx, queries.resolve(tx, request.session_id))
            if request.agent not in (None, session.agent):
                raise InvalidInput(f"That session belongs to the agent {session.agent!r}. Leave out the agent.")
            request.session_id = session.id
        messages.check_turn(tx, request)

    def draft(self, tx: Tx, id: str, request: ScheduledTurn) -> RunRow:
        return messages.draft_turn(tx, id, request)

    def shown(self, run: RunRow) -> dict[str, Any]:
        lasts = run.memo.troubled_epoch == run.epoch and not (run.state.final or run.cancelled_by)
        trouble = run.memo.model_trouble if lasts else None
        return super().shown(run) | {"usage": Usage(**run.usage or {}), "model_trouble": trouble}

    def add_progress(self, tx: Tx, row: RunRow, run: Run) -> None:
        """A turn that waits for a subagent is held up by that one's model."""
        awaited = waits.holding(tx, row.id, CHILDREN_AT_ONCE) if row.reason == Reason.CHILD else []
        for child in filter(None, (runs.find(tx, wait.key) for wait in awaited if wait.kind == WaitKind.RUN)):
            if child.parent_id == row.id and (trouble := runs.show(tx, child).model_trouble):
                cause = f"The subagent {child.session_id}: {trouble.cause}"
                run.model_trouble = trouble.model_copy(update={"cause": cause})
                return

    def why(self, tx: Tx, row: RunRow, run: Run) -> str | None:
        if run.model_trouble and (run.state is State.RUNNING or run.reason in (Reason.RETRY, Reason.CHILD)):
            return run.model_trouble.sentence(tx.now)
        if run.reason == Reason.APPROVAL:
            for asked in approvals.pending(tx, row.id, None, 10, None).items:
                if asked.question and asked.run_id == row.id:
                    return f"It waits for `seams answer {asked.id} TEXT`. It asks: {asked.question:.500}"
        if run.state is State.RUNNING:  # an outside agent keeps its slot while its approval is fresh
            for asked in approvals.pending(tx, row.id, None, 10, None).items:
                if asked.run_id == row.id:
                    return f"Its agent waits for `seams approve {asked.id}`, or `seams deny {asked.id}`."
        if run.reason != Reason.SESSION_BUSY:
            return None
        return f"It waits for its turn in the session, which is busy with {queries.get(tx, row.session_id).turn_id}."


def _note_dropped(tx: Tx, run: RunRow, messages: int) -> None:
    if messages:
        result = run.result or {}
        news = "A steering message was" if messages == 1 else f"{messages} steering messages were"
        error = f"{result.get('error') or ''} {news} dropped unread. `seams logs {run.id}` has the text.".strip()
        runs.change(tx, run, result=result | {"error": error})
