"""Making the runs of a workflow's steps: one that waits to be released, or a fan-out's, in bulk."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from typing import Any

from seams.domain.plans import Plan
from seams.domain.step_outputs import StepOutput
from seams.domain.templates import steps_named
from seams.errors import InvalidInput
from seams.ledger import approvals, jobs, limits, runs, sessions, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Memo, RunRow
from seams.ledger.workflows import queries
from seams.ledger.workflows.queries import StepRow
from seams.ledger.workflows.spec import StartedWorkflow
from seams.records.ids import ApprovalId, RunId, new_id
from seams.records.notices import Channel
from seams.records.options import JobSpec, NewTurn
from seams.records.runs import Kind, Reason, State
from seams.records.sessions import DEFAULT_AGENT, Approval
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import MAX_SHOWN

MAX_NOTICES = 64

_KINDS = {"run": Kind.JOB, "ask": Kind.TURN, "approve": Kind.GATE, "sleep": Kind.GATE}


def kept_copy(old: RunRow, **fields: Any) -> RunRow:
    """A retry's copy of a run that has ended. Its output and its files stay with the run that made them."""
    result = {"kept_from": old.id} | (old.result or {})
    return replace(old, id=RunId(new_id("run")), retry_of=old.id, result=result, usage=None, **fields)


class StepRuns:
    """The maker of one step's runs."""

    def __init__(
        self,
        tx: Tx,
        parent: RunRow,
        plan: Plan,
        name: str,
        steps: dict[str, StepRow],
        outputs: dict[str, StepOutput] | None = None,
    ) -> None:
        self._tx, self._parent, self._plan, self._name, self._steps = tx, parent, plan, name, steps
        self._started = StartedWorkflow.of(parent)
        self._step, self.recipe = plan.steps[name], plan.recipe(name, self._started.inputs, outputs)
        self._links: dict[str, Any] = {"parent_id": parent.id, "submitted_by": parent.submitted_by, "name": name}
        self._links["due_at"] = parent.due_at
        self._fanned = [each for each in plan.after[name] if plan.steps[each].for_each is not None]
        self._memo = Memo()
        # Each of ten thousand items should not get a file about ten thousand others, unless it asks for that.
        if self._fanned and (not self.recipe.fans_out or "SEAMS_RESULTS" in str(self.recipe.options)):
            self._memo.results = tuple(f"{parent.id}/{each}" for each in self._fanned)
        if self._step.ask and not self.recipe.options.keys() & {"workspace", "cwd", "volume", "session_key"}:
            self._memo.movable = True
        self._memo.lists = name in plan.read
        self._memo.named = name in plan.named

    def waiting(self, created_at: float) -> RunRow:
        """The step's one run. A turn gets its session only when it is released."""
        step, options = self._step, self.recipe.options
        title, tags = self._labels()
        spec = {"webhook": options["webhook"]} if "webhook" in options else {}
        run = RunRow(RunId(new_id("run")), _KINDS[step.kind], spec, created_at, title=title, **self._links)
        run.reason, run.command = Reason.DEPENDENCY, step.run
        run.tags = [tag for tag in tags if not set(steps_named(tag)) & set(self._plan.outputs[self._name])]
        return run

    def _labels(self, item: Any = None) -> tuple[str, list[str]]:
        """Its title and its tags. Those of a step that may never run can lack what they would be filled with."""
        step = self._step
        text = step.run if isinstance(step.run, str) else shlex.join(step.run or [])
        try:
            title = text or self.recipe.fill(step.kind, item) if not step.sleep else ""
            return runs.title_of(title), self.recipe.fill("tags", item) or []
        except InvalidInput:
            if step.when is None:
                raise
            return runs.title_of(text), []

    def _turned_down(self, created_at: float, item: Any) -> RunRow:
        run = RunRow(RunId(new_id("run")), _KINDS[self._step.kind], {}, created_at, **self._fields(item))
        run.state, run.reason, run.finished_at = State.SKIPPED, Reason.WHEN, self._tx.now
        run.command, run.title = self._step.run, self._labels(item)[0]
        return run

    def release(self, run: RunRow) -> None:
        tx, step = self._tx, self._step
        if self.recipe.outputs:
            runs.relabel(tx, run, *self._labels())
        if step.sleep:
            alarm = Wait(WaitKind.TIMER, deadline=tx.now + step.sleep.total_seconds())
            return runs.hold(tx, run, Reason.SLEEP, alarm, started_at=tx.now)
        if step.approve:
            return self._ask_a_person(run, step.timeout)
        spec = self._spec(None)
        ready = self._draft(run.id, spec, None) if isinstance(spec, JobSpec) else self._turn(run.id, spec, None)
        columns = ("spec", "route", "priority", "session_id", "family", "agent")
        runs.change(
            tx, run, memo=ready.memo.but(trace=run.memo.trace), **{column: getattr(ready, column) for column in columns}
        )
        runs.release(tx, run)
        return self._limit_start([run], spec.start_timeout)

    def _ask_a_person(self, run: RunRow, timeout: timedelta | None) -> None:
        tx, id = self._tx, ApprovalId(new_id("apr"))
        deadline = tx.now + timeout.total_seconds() if timeout else None
        asked = {"id": id, "run_id": run.id, "prompt": self.recipe.fill("approve"), "state": "pending"}
        if shown := [id for name in self._step.show for id in queries.step_run_ids(tx, self._parent.id, name)]:
            if len(shown) > MAX_SHOWN:
                raise InvalidInput(f"show: those steps have {len(shown):,} runs, and an approval shows {MAX_SHOWN}.")
            runs.note(tx, run, show=tuple(dict.fromkeys(shown)))
        approvals.request(tx, Approval.model_validate(asked | {"created_at": tx.now, "expires_at": deadline}))
        runs.hold(tx, run, Reason.APPROVAL, Wait(WaitKind.APPROVAL, id, deadline), started_at=tx.now)

    def fan_out(self, most: int) -> int:
        """Make the runs of the next items, and return how many."""
        tx, row = self._tx, self._steps[self._name]
        items = queries.items_of(tx, row)[row.made : row.made + most]
        earlier = queries.step_run_ids(tx, row.earlier_id, row.name)[row.made :][:most] if row.earlier_id else []
        done = queries.succeeded_among(tx, earlier) if earlier else {}
        ended, fresh = [], []
        for index, item in enumerate(items):
            created_at = tx.now + (row.made + index) * runs.TICK
            old = done.get(earlier[index]) if index < len(earlier) else None
            if old and old.memo.item == item:
                ended.append(kept_copy(old, created_at=created_at, **self._links))
            elif self.recipe.wanted(item):
                fresh.append((created_at, item))
            else:
                ended.append(self._turned_down(created_at, item))
        if ended:
            runs.add(tx, *ended)
        if fresh:
            self._make(fresh)
        queries.change_step(tx, row, made=row.made + len(items))
        return len(items)

    def again(self, old: RunRow, by: str) -> RunRow:
        """It is as old as the run whose place it takes, since a fan-out's runs are in the order of their ages."""
        self._links |= {"retry_of": old.id, "submitted_by": by}
        if self.recipe.fans_out:
            return self._make([(old.created_at, old.memo.item)])[0]
        runs.add(self._tx, run := self.waiting(old.created_at))
        self.release(run)
        return run

    def _make(self, items: Sequence[tuple[float, Any]]) -> list[RunRow]:
        return [self._join_session(*each) for each in items] if self._step.session_key else self._insert(items)

    def _join_session(self, created_at: float, item: Any) -> RunRow:
        spec = self._spec(item)
        assert isinstance(spec, NewTurn)
        return runs.launch(self._tx, replace(self._turn(new_id("run"), spec, item), created_at=created_at), spec)

    def _insert(self, items: Sequence[tuple[float, Any]]) -> list[RunRow]:
        tx, made, opened, route = self._tx, [], [], None
        for created_at, item in items:
            id, spec = RunId(new_id("run")), self._spec(item)
            if isinstance(spec, JobSpec):
                run = self._draft(id, spec, item, route=route)
            else:
                title = runs.title_of(spec.text)
                opened.append(sessions.draft_session(tx, spec, spec.agent, turn_id=id, title=title))
                run = sessions.turn_in(tx, id, opened[-1], spec, "user", **self._fields(item), route=route)
            # An item changes nothing that a route is made of.
            route = run.route = route or runs.routed(tx, run)
            run.created_at = created_at
            made.append(run)
        if opened:
            sessions.add_all(tx, opened, self._readable(spec))
        # Queued, each would have to be claimed and turned away before any other work on its route could start.
        narrowest = limits.narrowest(tx, set.intersection(*(set(run.limit_names) for run in made)))
        for run in made:
            run.state, run.reason = (State.WAITING, narrowest[1]) if narrowest else (State.QUEUED, None)
        runs.add(tx, *made)
        self._limit_start(made, spec.start_timeout)
        if narrowest:
            waits.add_each(tx, made, Wait(WaitKind.LIMIT, narrowest[0]))
            limits.call_next(tx, narrowest[0], limits.MAX_WOKEN)
        else:
            for run in made:
                runs.HANDLERS[run.kind].queued(tx, run)
            for _ in made[:MAX_NOTICES]:
                tx.tell(Channel.ROUTE, route or "")
        return made

    def _limit_start(self, made: Sequence[RunRow], timeout: timedelta | None) -> None:
        if timeout:
            waits.add_each(self._tx, made, Wait(WaitKind.START, deadline=self._tx.now + timeout.total_seconds()))

    def _spec(self, item: Any) -> JobSpec | NewTurn:
        spec, steps = self.recipe.spec(item), self._steps
        spec.fetch = [f"{self._parent.id}/{each}" if each in steps else each for each in spec.fetch]
        if spec.start_from in steps:
            spec.start_from = steps[spec.start_from].member_id
        if isinstance(spec, NewTurn):
            earlier = [steps[each].member_id for each in self._plan.after[self._name]]
            spec.attach = [*spec.attach, *filter(None, earlier)][:100]
        return spec

    def _fields(self, item: Any) -> dict[str, Any]:
        return self._links | {"memo": self._memo.but(item=item)}

    def _draft(self, id: str, spec: JobSpec, item: Any, **fields: Any) -> RunRow:
        return jobs.draft_job(self._tx, id, spec, **self._fields(item), **fields)

    def _readable(self, spec: JobSpec | NewTurn) -> list[str]:
        """Whose output an agent may read. Naming a workflow names its runs, and a retry's are partly earlier ones'."""
        lineage = [self._parent.id, *self._started.earlier] if self._plan.after[self._name] else []
        return [*getattr(spec, "attach", ()), *lineage]

    def _turn(self, id: str, spec: NewTurn, item: Any) -> RunRow:
        tx, key = self._tx, self.recipe.fill("session_key", item)
        # An alert's own text may be in it, of any length and with any character, which no index would take.
        digest = None if key is None else sha256(key.encode()).hexdigest()
        session = sessions.new_session(tx, spec, spec.agent, key=digest, title=runs.title_of(spec.text))
        if session.agent != (spec.agent or DEFAULT_AGENT):
            raise InvalidInput(f"The session of the key {key!r:.100} has the agent {session.agent!r}. Use another key.")
        sessions.grant(tx, session.family, self._readable(spec))
        return sessions.turn_in(tx, id, session, spec, "user", **self._fields(item))
