"""A workflow going from step to step, by the ordinary waits.

The workflow's run waits for each step's run. Of a fan-out it waits only for the last item that is still open, and when
that has ended, for whichever is last then. So nearly every item ends as a lone job does, touching no row but its own.
"""

from collections import Counter

from seams.domain.metrics import FINISHED
from seams.domain.plans import Outcome, verdict
from seams.domain.recipes import Recipe
from seams.domain.unsent_output import without_remark
from seams.errors import InvalidInput, SeamsError
from seams.ledger import limits, runs, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.workflows import outputs, queries
from seams.ledger.workflows.queries import StepRow
from seams.ledger.workflows.spec import StartedWorkflow
from seams.ledger.workflows.step_runs import StepRuns
from seams.records.notices import Channel
from seams.records.runs import Kind, Reason, Result, State, Usage
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import Source

CHUNK = 1000
"""How many items get their run in one go. The scheduler makes the rest, with pauses for other writers."""
STOPPED_AT_ONCE = 100
JOINING_COST = 10
"""An item with a `session_key` cannot be inserted in bulk, and counts as this many."""
UNSENT_RECHECK = 2.0


def advance(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    if any(wait.kind is WaitKind.END for wait in due):
        runs.fail(tx, run, Reason.TIMEOUT, "It ran past its timeout.")
    else:
        _Round(tx, run).go(due)


def wind_up(tx: Tx, run: RunRow) -> bool:
    """Cancel a chunk of what a workflow has left open. A claim turns the rest away, so what runs is stopped at once."""
    by = run.cancelled_by or run.id
    if idle := queries.cancel_unstarted(tx, run.id, by, CHUNK):
        tx.count(FINISHED, len(idle), Kind.JOB, State.CANCELLED, None)
    left = [*queries.to_cancel(tx, run.id, STOPPED_AT_ONCE, held=True)]
    if len(idle) < CHUNK:
        left += queries.to_cancel(tx, run.id, STOPPED_AT_ONCE - len(left), held=False)
    for step_run in filter(None, (runs.lock(tx, id) for id in left)):
        runs.stop(tx, step_run, by)
    if more := len(idle) == CHUNK or len(left) == STOPPED_AT_ONCE:
        waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=tx.now + 0.001))
    return not more


class _Round:
    def __init__(self, tx: Tx, run: RunRow) -> None:
        self._tx, self._run, self._spec = tx, run, StartedWorkflow.of(run)
        self._plan = self._spec.plan(run.id)
        self._steps = queries.steps_of(tx, run.id)
        self._room = CHUNK

    def go(self, due: list[Wait]) -> None:
        tx, run, steps, plan = self._tx, self._run, self._steps, self._plan
        if any(wait.kind is WaitKind.STEP and not wait.key for wait in due):
            runs.watch(tx, run, *(Wait(WaitKind.RUN, step.member_id) for step in steps.values() if step.member_id))
            if plan.spec.timeout:
                waits.add(tx, run, Wait(WaitKind.END, deadline=tx.now + plan.spec.timeout.total_seconds()))
        for wait in due:
            step_run = runs.find(tx, wait.key) if wait.kind is WaitKind.RUN else None
            step = steps.get(step_run.name or "" if step_run else wait.key)
            if step and step_run and step.member_id:
                self._close(step, step_run.state, step_run.reason, _remark(step_run))
            elif step and step.state is State.RUNNING:
                self._fan_out(step)
        # A step that a retry has kept is over, but those after it still wait for those before it.
        settled: set[str] = set()
        for name in plan.order:
            if settled.issuperset(plan.nearest[name]):
                if steps[name].state is State.WAITING:
                    self._open(steps[name])
                if steps[name].state.final:
                    settled.add(name)
        tx.tell(Channel.RUN, run.id, run.state)
        if len(settled) == len(steps):
            self._finish()

    def _runs_of(self, step: StepRow) -> StepRuns:
        named = {name: outputs.output_of(self._tx, self._steps[name]) for name in self._plan.outputs[step.name]}
        return StepRuns(self._tx, self._run, self._plan, step.name, self._steps, named)

    def _outcome(self, name: str) -> Outcome:
        return Outcome(self._plan.steps[name], self._steps[name].state, self._steps[name].reason)

    def _open(self, step: StepRow) -> None:
        tx, after = self._tx, self._plan.after[step.name]
        ending = verdict(self._plan.steps[step.name], [self._outcome(name) for name in after])
        step_run = runs.lock(tx, step.member_id) if step.member_id else None
        if not (ending or (step_run and step_run.state.final)) and self._awaits_output(step):
            return None
        queries.change_step(tx, step, state=State.RUNNING, error=None)
        if step_run and step_run.state.final:
            return None  # its wait is due, and closes the step
        if ending and step.name not in self._spec.kept:
            lacking = ", ".join(name for name in after if not self._outcome(name).satisfies)
            remarks = {Reason.DEPENDENCY: f"It needed {lacking}.", Reason.WHEN: "A `when` before it did not hold."}
            return self._forgo(step, step_run, *ending, remarks.get(ending[1]))
        try:
            maker = self._runs_of(step)
            if not maker.recipe.judges_items and not maker.recipe.wanted():
                return self._forgo(step, step_run, State.SKIPPED, Reason.WHEN, "Its `when` did not hold.")
            self._list_items(step, maker.recipe)
            if step_run:
                return maker.release(step_run)
        except SeamsError as error:
            return self._forgo(step, step_run, State.FAILED, Reason.ERROR, str(error))
        return self._fan_out(step)

    def _awaits_output(self, step: StepRow) -> bool:
        """A step that reads the output of others waits while the spill store lacks some of that."""
        for name in self._plan.read_by(step.name):
            if queries.has_unsent(self._tx, step.run_id, name):
                error = f"It waits for output of {name}, which the spill store refused and a worker still has to send."
                queries.change_step(self._tx, step, error=error)
                waits.add(self._tx, self._run, Wait(WaitKind.STEP, step.name, self._tx.now + UNSENT_RECHECK))
                return True
        return False

    def _forgo(self, step: StepRow, step_run: RunRow | None, state: State, reason: Reason, error: str | None) -> None:
        if step_run:
            runs.end(self._tx, step_run, state, reason, Result(error=error))
        else:
            self._close(step, state, reason, error)

    def _list_items(self, step: StepRow, recipe: Recipe) -> None:
        """And refuse what could not be checked before the steps that it reads had ended."""
        tx, source = self._tx, self._plan.steps[step.name].for_each
        if isinstance(source, Source):
            try:
                listed = outputs.items_from(tx, self._steps[source.from_])
                limits.require(tx, recipe.check(listed))
            except InvalidInput as error:
                raise InvalidInput(f"The output of {source.from_} gives no usable items: {error}") from None
            queries.change_step(tx, step, items=listed, total=len(listed))
        elif recipe.outputs:
            limits.require(tx, recipe.check(queries.items_of(tx, step) if recipe.fans_out else [None]))

    def _fan_out(self, step: StepRow) -> None:
        tx, cost = self._tx, JOINING_COST if self._plan.steps[step.name].session_key else 1
        if step.made < step.total and self._room >= cost:
            try:
                self._room -= cost * self._runs_of(step).fan_out(self._room // cost)
            except SeamsError as error:
                # The runs that were made go on, and the step fails when they have ended.
                queries.change_step(tx, step, total=step.made, error=str(error))
        if step.made < step.total:
            waits.add(tx, self._run, Wait(WaitKind.STEP, step.name, tx.now + 0.001))
        elif last := queries.last_open(tx, step, lock=True):
            runs.watch(tx, self._run, Wait(WaitKind.RUN, last))
        elif queries.last_open(tx, step, lock=False):
            # All that are open are being written. Waiting for one's lock could deadlock over a limit that they share.
            waits.add(tx, self._run, Wait(WaitKind.STEP, step.name, tx.now + 0.01))
        else:
            self._close_fan_out(step)

    def _close_fan_out(self, step: StepRow) -> None:
        failures: Counter[str] = Counter()
        groups = queries.count_runs(self._tx, step.run_id, step.name)
        for group in groups:
            if group.state not in (State.SUCCEEDED, State.SKIPPED):
                failures[group.reason or Reason.ERROR] += group.runs
        if step.error:
            self._close(step, State.FAILED, Reason.ERROR, step.error)
        elif failures:
            error = f"{failures.total():,} of its {step.total:,} items did not succeed."
            self._close(step, State.FAILED, failures.most_common(1)[0][0], error)
        elif {group.state for group in groups} == {State.SKIPPED}:
            self._close(step, State.SKIPPED, Reason.WHEN, "Its `when` held for no item.")
        else:
            self._close(step, State.SUCCEEDED, None, None)

    def _close(self, step: StepRow, state: State, reason: str | None, error: str | None) -> None:
        tx, run = self._tx, self._run
        queries.change_step(tx, step, state=state, reason=reason, error=error and error.replace("\0", " "))
        if self._plan.steps[step.name].kind == "ask":
            usage = sum((Usage(**each) for each in queries.usages(tx, run.id)), Usage())
            runs.change(tx, run, usage=usage.model_dump())

    def _finish(self) -> None:
        tx, plan = self._tx, self._plan
        failed = [self._steps[name] for name in plan.order if self._outcome(name).failed]
        if not (blamed := [step for step in failed if not plan.steps[step.name].allow_failure]):
            return runs.end(tx, self._run, State.SUCCEEDED)
        first = min(blamed, key=lambda step: step.reason == Reason.DEPENDENCY)
        how = "failed" if first.state is State.FAILED else "was cancelled"
        step_run = runs.find(tx, first.member_id) if first.member_id else None
        theirs = (step_run.result if step_run else None) or {}
        error = f"The step {first.name} {how}. {first.error or ''}".strip()
        result = Result(error=error, exit_code=theirs.get("exit_code"), signal=theirs.get("signal"))
        reason = first.reason or Reason.DEPENDENCY
        known = Reason(reason) if reason in list(Reason) else Reason.ERROR  # a later release may have ended the step
        return runs.end(tx, self._run, State.FAILED, known, result)


def _remark(run: RunRow) -> str | None:
    result = run.result or {}
    if run.reason == Reason.EXIT:
        code, signal = result.get("exit_code"), result.get("signal")
        how = f"Signal {signal} ended it" if signal else f"It exited with {code}"
        return f"{how}. See `seams logs {run.id}`."
    return None if run.state is State.SUCCEEDED else without_remark(result.get("error"))
