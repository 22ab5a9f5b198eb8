"""The ledger's transitions in any order, by workers that die, return and write late, on a clock that is moved."""

import os
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select

from seams.domain.plans import checked
from seams.errors import Conflict
from seams.ledger import (
    Fenced,
    Ledger,
    Origin,
    approvals,
    fleet,
    jobs,
    limits,
    runs,
    schedules,
    schema,
    sessions,
    workflows,
)
from seams.ledger.runs import Claim
from seams.records.budgets import Budget
from seams.records.events import ModelAnswered
from seams.records.fleet import WorkerFacts
from seams.records.limits import LimitSpec
from seams.records.messages import CallBlock, Finish
from seams.records.options import JobSpec, Mode, NewTurn, TurnSpec
from seams.records.runs import Kind, Output, Reason, Result, State, Usage
from seams.records.schedules import ScheduleSpec
from seams.records.sessions import Decision
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import WorkflowSpec

LEASE, GRACE, EVERY, FOREVER = 10, 60, 50, 1e12
ANYONE = Origin("test")
LISTED, CUT_SHORT = Output(preview="a\nb\n", bytes=4), Output(preview="a\n[9 bytes left out]\n", bytes=25_000)
AFTER = {"list": [], "gate": [], "each": ["list"], "last": ["each", "gate"]}

pick = st.integers(0, 100)
holders = st.sampled_from(["one", "two"])
limited = st.sampled_from([[], [], ["narrow"]])


def among(things, number):
    return list(things)[number % len(things)]


class Fleet(RuleBasedStateMachine):
    """The model is what workers were told: each claim that they were ever given, and each ending that anyone saw."""

    def __init__(self, ledger, clock, seen):
        super().__init__()
        self.write, self.read, self.clock, self.seen = ledger.write, ledger.read, clock, seen
        self.write(lambda tx: [tx(table.delete()) for table in schema.metadata.sorted_tables])
        self.numbers, self.workers, self.claims, self.endings, self.runs = count(), {}, [], {}, {}
        self.write(limits.set_limit, "narrow", LimitSpec(concurrency=1))
        self.restart("one")
        self.submit_job(1, ["narrow"], None, None)
        self.submit_job(0, ["narrow"], None, None)
        self.submit_turn([])
        self.claim("one")

    @rule(retries=st.integers(0, 2), limits=limited, after=st.none() | pick, start_timeout=st.sampled_from([None, 30]))
    def submit_job(self, retries, limits, after, start_timeout):
        after = [] if after is None else [among(self.runs, after)]
        options = {"retries": retries, "limits": limits, "after": after, "start_timeout": start_timeout}
        origin = Origin("test", str(next(self.numbers)))
        made = [self.write(jobs.submit_job, JobSpec(command="true", **options), origin).id for _ in range(2)]
        assert made[0] == made[1]

    @rule(limits=limited)
    def submit_turn(self, limits):
        self.write(sessions.submit_turn, NewTurn(text="Hello", limits=limits), ANYONE)

    @rule(number=pick, mode=st.sampled_from(Mode))
    def send_message(self, number, mode):
        session = among([run.session_id for run in self.runs.values() if run.session_id], number)
        with suppress(*[Conflict] * (mode is Mode.REJECT)):
            self.write(sessions.send_message, session, TurnSpec(text="More", mode=mode), ANYONE)

    @precondition(lambda self: not self.rows(schema.schedules))
    @rule(overlap=st.sampled_from(["skip", "queue", "allow", "replace"]))
    def schedule(self, overlap):
        spec = ScheduleSpec.parse({"every": EVERY, "count": 3, "overlap": overlap, "job": {"command": "true"}})
        self.write(schedules.create_schedule, spec, ANYONE)

    @rule(number=pick)
    def cancel(self, number):
        self.write(runs.cancel, among(self.runs, number), "test")

    @rule(holder=holders)
    def restart(self, holder):
        worker = self.workers[holder] = fleet.Claimant(f"wrk_{next(self.numbers)}", holder, holder, "volume")
        self.write(fleet.join, worker, WorkerFacts(), LEASE)
        while self.write(runs.take_over, holder):
            pass
        for row in self.read(runs.held, holder):
            self.claims.append(self.write(runs.adopt, worker, row.id, row.epoch))

    @rule(number=pick)
    def leave(self, number):
        self.write(runs.leave, among(self.workers.values(), number))

    @rule(holder=holders)
    def claim(self, holder):
        for route in self.read(runs.queued_routes) if holder in self.workers else ():
            for _ in range(3):
                if run := self.write(runs.claim, self.workers[holder], [route]).run:
                    self.claims.append(run)

    @rule(seconds=st.sampled_from([1, 1, LEASE + 1, GRACE + 10]), alive=st.sets(holders))
    def let_time_pass(self, seconds, alive):
        self.clock[0] += seconds
        for holder in alive & self.workers.keys():
            self.write(fleet.renew, self.workers[holder].id, LEASE)
        self.write(fleet.expire, FOREVER)
        while self.write(runs.take_over) | self.write(runs.wake_due, FOREVER) | self.write(schedules.fire_due):
            pass

    @rule(seconds=st.sampled_from([LEASE + 1, GRACE + 10]), number=pick)
    def go_silent_and_write_late(self, seconds, number):
        """Chance alone seldom lines these steps up."""
        self.submit_job(number % 2, [], None, None)
        self.restart("one")
        self.claim("one")
        stale = [self.claimed(kind, number) for kind in (Kind.JOB, Kind.TURN)]
        for each in (LEASE + 1, seconds):
            self.let_time_pass(each, {"two"})
            self.the_ledger_is_sound()
        self.restart("two")
        self.claim("two")
        for run in stale:
            self.as_worker(run, runs.hand_back)

    @rule(then=st.sampled_from(["sleep", "job", "child"]))
    def begin_a_turn(self, then):
        self.submit_turn([])
        self.restart("two")
        self.claim("two")
        self.take_a_step(-1, then)

    def as_worker(self, claimed, transition, *arguments):
        """A write counts only under the latest claim of a run that is running, and otherwise changes nothing."""
        before = self.read(self.everything)
        latest = [each for each in self.claims if each.id == claimed.id][-1]
        if claimed is latest and before[claimed.id].state is State.RUNNING:
            self.seen[transition.__name__] += 1
            return self.write(transition, Claim.of(claimed), *arguments)
        with pytest.raises(Fenced):
            self.write(transition, Claim.of(claimed), *arguments)
        assert self.read(self.everything) == before
        self.seen["superseded" if before[claimed.id].state is State.RUNNING else "late"] += 1
        return None

    def claimed(self, kind, number):
        return among([run for run in self.claims if run.kind is kind][-3:], number)

    @rule(number=pick, failure=st.sampled_from([None, Reason.EXIT, Reason.LOST]))
    def finish_job(self, number, failure):
        self.as_worker(self.claimed(Kind.JOB, number), jobs.finish_job, jobs.Ending(Result(), failure))

    @rule(number=pick, kind=st.sampled_from([Kind.JOB, Kind.TURN]))
    def hand_back(self, number, kind):
        self.as_worker(self.claimed(kind, number), runs.hand_back)

    @rule(number=pick)
    def find_that_a_job_never_began(self, number):
        self.as_worker(self.claimed(Kind.JOB, number), jobs.never_began)

    @rule(number=pick, then=st.sampled_from(["sleep", "job", "child", "succeed", "fail"]))
    def take_a_step(self, number, then):
        turn, key = self.claimed(Kind.TURN, number), f"call_{next(self.numbers)}"
        self.as_worker(turn, sessions.begin_turn, Budget())
        if then == "succeed":
            self.as_worker(turn, sessions.finish_turn, State.SUCCEEDED, None, Result(answer="Done"))
            return
        if then == "fail":
            self.as_worker(turn, sessions.finish_turn, State.FAILED, Reason.MODEL, Result())
            return
        log = self.read(sessions.events_after, turn.session_id, 0)
        if not any(event.type == "assistant-message" and event.run_id == turn.id for event in log):
            block = CallBlock(id=key, name=then, arguments="{}")
            answer = ModelAnswered(blocks=[block], finish=Finish.TOOL_CALLS, model="none", usage=Usage())
            for _ in range(2):  # as after a commit whose answer was lost
                self.as_worker(turn, sessions.commit_step, len(log), [answer])
        wait = Wait(WaitKind.TIMER, deadline=self.clock[0] + 5)
        if then != "sleep":
            start = (sessions.start_job, key, {"command": "true"})
            start = start if then == "job" else (sessions.start_child, key, "default", {"text": "Help"}, {})
            wait = Wait(WaitKind.RUN, self.as_worker(turn, *start))
            assert self.as_worker(turn, *start) == wait.key
        self.as_worker(turn, sessions.park_turn, sessions.Parking(Reason(then), [wait]))

    @staticmethod
    def everything(tx):
        rows = map(runs.RunRow.of, tx(select(schema.runs)))
        # By what the steps decide, and not by the random ids, so that an example replays.
        return {run.id: run for run in sorted(rows, key=lambda run: run.created_at)}

    def rows(self, table):
        return self.read(lambda tx: tx(select(table)).all())

    @invariant()
    def the_ledger_is_sound(self):
        self.runs = self.read(self.everything)
        waiting, slots = {row.run_id for row in self.rows(schema.waits)}, self.rows(schema.slots)
        # The run of a step that has not opened is released by its workflow.
        waiting |= {
            row.member_id for row in self.rows(schema.steps) if row.state == "waiting" and row.run_id in waiting
        }
        for run in self.runs.values():
            self.seen[run.reason or run.state] += 1
            if run.state.final or run.id in self.endings:
                assert self.endings.setdefault(run.id, (run.state, run.reason)) == (run.state, run.reason)
            at_work = run.state is State.RUNNING and run.kind is not Kind.WORKFLOW
            assert (run.holder is not None) == (at_work or run.reason == Reason.WORKER_LOST)
            if run.state is State.WAITING or (run.kind is Kind.WORKFLOW and not run.state.final):
                assert run.id in waiting, "nothing would ever wake it"
            assert run.attempt == run.retried + 1 <= run.spec.get("retries", 0) + 1
        holding = [run.id for run in self.runs.values() if run.holder and run.spec.get("limits")]
        assert [slot.run_id for slot in slots] == holding == holding[:1]
        under_way = [run for run in self.runs.values() if run.session_id and run.started_at and not run.state.final]
        assert len({run.session_id for run in under_way}) == len(under_way)
        occurrences = [(run.schedule_id, run.due_at) for run in self.runs.values() if run.schedule_id]
        assert len(set(occurrences)) == len(occurrences)

    def teardown(self):
        """Whatever has happened, one healthy worker brings every run to its end and leaves nothing behind."""
        for _ in range(200):
            self.the_ledger_is_sound()
            if all(run.state.final for run in self.runs.values()):
                break
            self.let_time_pass(GRACE + 10, set())
            self.restart("one")
            self.claim("one")
            for run in self.read(self.everything).values():
                if run.state is State.RUNNING and run.kind is Kind.JOB:
                    self.write(jobs.finish_job, Claim.of(run), jobs.Ending(Result()))
                elif run.state is State.RUNNING and run.kind is Kind.TURN:
                    self.write(sessions.begin_turn, Claim.of(run), Budget())
                    self.write(sessions.finish_turn, Claim.of(run), State.FAILED, Reason.MODEL, Result())
        assert all(run.state.final for run in self.runs.values())
        assert (self.rows(schema.waits), self.rows(schema.slots)) == ([], [])
        for row in self.rows(schema.sessions):
            log = self.read(sessions.events_after, row.id, 0)
            types = Counter(event.type for event in log)
            assert [event.seq for event in log] == list(range(1, self.read(sessions.get, row.id).seq + 1))
            assert (types["assistant-message"], types["turn-started"]) == (types["tool-result"], types["turn-ended"])
            assert row.turn_id is None


class Workflows(Fleet):
    """The same fleet, with workflows: `list` gives `each` its items, and `last` follows that and a gate."""

    def __init__(self, ledger, clock, seen):
        self.unsent, self.allowed = set(), set()
        super().__init__(ledger, clock, seen)

    def flows(self, *states):
        return [run for run in self.runs.values() if run.kind is Kind.WORKFLOW and run.state in states]

    @rule(limits=limited, when=st.sampled_from(["success", "always", "failure"]), timeout=st.sampled_from([None, 60]))
    def start_workflow(self, limits, when, timeout):
        steps = {
            "list": {"run": "true"},
            "gate": {"approve": "Go on?", "timeout": 3 * GRACE},
            "each": {"run": "true", "for_each": {"from": "list"}, "limits": limits, "retries": 1},
            "last": {"run": "true", "after": AFTER["last"], "if": when},
        }
        self.write(
            workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps, "timeout": timeout}), {}), ANYONE
        )

    @rule(how=st.sampled_from(["unsent", "succeed", "fail"]))
    def work_on_steps(self, how):
        self.restart("two")
        self.claim("two")
        for run in self.read(self.everything).values():
            if run.kind is Kind.JOB and run.holder == "two":
                unsent = how == "unsent" and run.name == "list"
                result = Result(stdout=CUT_SHORT if unsent else LISTED, unsent=unsent)
                self.write(jobs.finish_job, Claim.of(run), jobs.Ending(result, Reason.EXIT if how == "fail" else None))
                self.unsent |= {run.id} if unsent else set()
        self.claim("two")

    @initialize(decision=st.sampled_from(["deny", "allow"]), how=st.sampled_from(["succeed", "fail"]))
    def take_a_workflow_far(self, decision, how):
        """Chance alone seldom gets past the first steps."""
        self.start_workflow([], "failure", None)
        for act, *arguments in [
            (self.work_on_steps, "unsent"),
            (self.decide, 0, decision),
            (self.send_output,),
            (self.work_on_steps, how),
            (self.work_on_steps, "succeed"),
        ]:
            act(*arguments)
            self.the_ledger_is_sound()
            self.steps_keep_their_order()
        if self.flows(State.FAILED):
            self.retry_workflow(0)
        self.start_workflow([], "success", None)

    @precondition(lambda self: self.unsent)
    @rule()
    def send_output(self):
        while self.unsent:
            stored = Result(stdout=CUT_SHORT.model_copy(update={"locator": "spill://it"}))
            self.write(jobs.attach_output, self.unsent.pop(), 1, stored, [], LISTED.preview)
        self.let_time_pass(3, {"one", "two"})

    @rule(number=pick, decision=st.sampled_from(["allow", "deny"]))
    def decide(self, number, decision):
        gate = among([run for run in self.runs.values() if run.kind is Kind.GATE][::-1], number)
        with suppress(Conflict):
            self.write(approvals.decide, gate.id, Decision(decision=decision), ANYONE)
            assert not gate.state.final
            self.allowed |= {gate.id} if decision == "allow" else set()

    @precondition(lambda self: self.flows(State.WAITING, State.RUNNING))
    @rule(number=pick)
    def cancel_workflow(self, number):
        flow = among(self.flows(State.WAITING, State.RUNNING), number)
        self.write(runs.cancel, flow.id, "test")
        for run in self.read(self.everything).values():
            assert run.parent_id != flow.id or run.state.final or run.cancelled_by

    @precondition(lambda self: self.flows(State.FAILED, State.CANCELLED))
    @rule(number=pick)
    def retry_workflow(self, number):
        old = among(self.flows(State.FAILED, State.CANCELLED), number)
        new, members = self.write(runs.retry, old.id, ANYONE)[0], self.read(self.everything).values()
        done = {run.name for run in self.runs.values() if run.parent_id == old.id and run.state is State.SUCCEEDED}
        for run in (run for run in members if run.parent_id == new.id and run.name in done & {"list", "gate"}):
            assert run.state is State.SUCCEEDED, "it would run again"
            self.seen["kept"] += 1

    @invariant()
    def steps_keep_their_order(self):
        everything, steps = self.read(self.everything), {(row.run_id, row.name): row for row in self.rows(schema.steps)}
        pending = {row.run_id for row in self.rows(schema.approvals) if row.state == "pending"}
        assert not any(everything[id].state.final for id in pending)
        for (id, name), step in steps.items():
            flow = everything[id]
            members = [run for run in everything.values() if (run.parent_id, run.name) == (id, name)]
            self.seen[f"{name} {step.reason or step.state}"] += 1
            self.seen["unsent"] += "waits for output" in (step.error or "")
            if any(run.holder for run in members):
                assert all(State(steps[id, before].state).final for before in AFTER[name])
            if name == "each" and members:
                assert sorted(run.memo.item for run in members) == ["a", "b"]
                assert everything[steps[id, "list"].member_id].maker_id not in self.unsent
            if step.state == State.SUCCEEDED:
                assert members and all(run.state is State.SUCCEEDED for run in members)
                assert name != "gate" or members[0].maker_id in self.allowed
            assert flow.state is not State.SUCCEEDED or step.state in (State.SUCCEEDED, State.SKIPPED)

    def teardown(self):
        self.send_output()
        super().teardown()
        self.steps_keep_their_order()


RARE = {
    Fleet: {"late", "limit", "superseded", "worker-lost", "lost", "retry", "park_turn", "cancelled"},
    Workflows: {"unsent", "kept", "each succeeded", "gate succeeded", "gate denied", "gate timeout", "last condition"},
}


@pytest.mark.parametrize(("machine", "steps"), [(Fleet, 30), (Workflows, 20)])
def test_no_order_of_transitions_breaks_a_promise(ledger_url, machine, steps):
    """The variable MODEL_EXAMPLES makes the search longer."""
    clock, seen = [1_800_000_000.0], Counter()

    def now():
        clock[0] += 0.0001
        return clock[0]

    with closing(Ledger(ledger_url, lease=LEASE, grace=GRACE, clock=now)) as ledger:
        ledger.migrate()
        budget = settings(max_examples=int(os.environ.get("MODEL_EXAMPLES", 8)), stateful_step_count=steps)
        run_state_machine_as_test(lambda: machine(ledger, clock, seen), settings=budget)
    assert not RARE[machine] - (+seen).keys(), "the search is too shallow to mean anything"
