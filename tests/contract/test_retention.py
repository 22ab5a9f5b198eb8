"""What expires from the ledger and what stays, on a clock that is moved."""

from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from seams.domain.plans import checked
from seams.domain.previews import new_spill_id
from seams.errors import Conflict, InvalidInput
from seams.ledger import Ledger, Origin, artifacts, fleet, jobs, retention, runs, schedules, schema, sessions, workflows
from seams.ledger.artifacts import Growth, Segment, SpillRow
from seams.records.files import Upload
from seams.records.options import JobSpec, NewTurn, SessionSpec, TurnSpec
from seams.records.schedules import ScheduleSpec
from seams.records.workflows import WorkflowSpec
from seams.runtime.settings import Settings

DAY, ME = 86400, Origin("test")


class History:
    def __init__(self, ledger, clock):
        self.read, self.write, self.clock = ledger.read, ledger.write, clock

    def job(self, origin=ME, **options):
        return self.write(jobs.submit_job, JobSpec(command="true", **options), origin).id

    def turn(self, **options):
        """One that has ended, and has spilled."""
        turn = self.write(sessions.submit_turn, NewTurn(text="Hello", **options), ME)
        spill = SpillRow(new_spill_id(), turn.id, 1, None, sealed=5)
        self.write(artifacts.grow_spill, Growth(spill, (Segment(spill.id, 0, 5, 0),)))
        self.write(fleet.bind, options.get("workspace", turn.session_id), "volume")
        self.end(turn.id)
        return turn

    def end(self, id):
        self.write(runs.cancel, id, "test")
        while self.write(runs.wake_due, 1e12):
            pass
        return id

    def after(self, days):
        """The ids of the runs that are left, with a retention of 30 days."""
        self.clock[0] += days * DAY
        while sum(self._expire(rule, self.clock[0] - 30 * DAY) for rule in retention.RULES):
            pass
        return set(self.read(lambda tx: tx(select(schema.runs.c.id)).scalars().all()))

    def _expire(self, rule, cutoff):
        count, position, rule = 0, retention.START, replace(rule, chunk=2)
        while position:
            keys, position = self.read(retention.find_expired, rule, cutoff, position)
            count += self.write(retention.expire, rule, cutoff, keys)
        return count

    def orphans(self):
        return self.read(retention.orphaned_workspaces, "volume", "", 100)

    def rows(self):
        def counts(tx):
            return {name: tx(select(func.count()).select_from(table)).scalar() for name, table in tables.items()}

        tables = schema.metadata.tables
        return {name: count for name, count in self.read(counts).items() if count and name not in ("facts", "tallies")}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shared(request, tmp_path_factory, new_ledger):
    clock, url = [1.8e9], new_ledger(request.param, tmp_path_factory.mktemp("ledger"))
    with closing(Ledger(url, clock=lambda: clock[0])) as ledger:
        yield History(ledger, clock)


@pytest.fixture
def history(shared):
    shared.write(lambda tx: [tx(table.delete()) for table in schema.metadata.sorted_tables])
    return shared


def flow(**step):
    return checked(WorkflowSpec.parse({"steps": {"only": {"run": "true", **step}}}), {})


def test_a_run_expires_by_when_it_ended_and_its_key_with_it(history):
    keyed = Origin("test", "key")
    early = [history.end(history.job(tags=["a", "a", "b"])) for _ in range(5)]
    late, never = history.job(keyed), history.job()
    assert history.after(29) == {*early, late, never}
    history.end(late)
    assert history.after(2) == {late, never} and history.job(keyed) == late
    assert history.after(29) == {never} and history.rows() == {"runs": 1}


@pytest.mark.parametrize("holder", ["run", "schedule", "paused schedule", "workflow", "kept workflow", "session"])
def test_a_run_stays_for_as_long_as_something_live_names_it(history, holder):
    named, write = history.end(history.job(save=["*"])), history.write
    if holder == "run":
        waiting = history.job(fetch=[named[:12]])
        release = (runs.cancel, waiting, "test")
    elif "schedule" in holder:
        spec = ScheduleSpec.parse({"every": "999d", "job": {"command": "true", "fetch": [named[:12]]}})
        id = write(schedules.create_schedule, spec, ME).id
        if holder == "schedule":
            release = (schedules.remove_schedule, id)
        else:
            write(schedules.pause_schedule, id)
            release = (schedules.edit_schedule, id, {"job": {"command": "false"}})
    elif holder == "workflow":
        steps = {"gate": {"approve": "Go?"}, "use": {"run": "true", "after": ["gate"], "fetch": [named[:12]]}}
        id = write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps}), {}), ME)
        release = (runs.cancel, id, "test")
    elif holder == "kept workflow":
        write(workflows.keep_workflow, "nightly", flow(fetch=[named[:12]]), "test")
        release = (workflows.remove_workflow, "nightly")
    else:
        session = history.turn(attach=[named]).session_id
        release = (runs.cancel, write(sessions.send_message, session, TurnSpec(text="More"), ME).id, "test")
    assert named in history.after(99)
    write(*release)
    assert history.after(31) == set()
    assert history.rows().keys() <= {"garbage", "workspaces", *["schedules", "pauses"] * (holder == "paused schedule")}


def test_a_run_that_comes_to_be_named_after_it_was_found_expired_stays(history):
    named, [rule] = history.end(history.job(save=["*"])), [each for each in retention.RULES if each.noun == "runs"]
    keys, _ = history.read(retention.find_expired, rule, 1e12, retention.START)
    history.job(fetch=[named])
    assert keys == [named] and history.write(retention.expire, rule, 1e12, keys) == 0


def test_a_workflow_goes_whole_after_its_retry_and_not_while_a_webhook_is_owed(history):
    first = history.end(history.write(workflows.start_workflow, flow(for_each=[1, 2, 3], tags=["t"]), ME))
    theirs = history.after(20)
    retry = history.end(history.write(runs.retry, first, ME)[0].id)
    owing = history.end(history.job(webhook={"url": "http://127.0.0.1:9/never-sent", "on": ["cancelled"]}))
    assert len(theirs) == 4 and history.after(20) >= {*theirs, retry}
    assert history.after(20) == {owing}
    history.write(lambda tx: tx(schema.outbox.update().values(state="failed", next_at=None)))
    assert history.after(0) == set() and history.rows() == {}


def test_a_named_step_keeps_its_workflow_and_so_the_one_whose_files_it_may_have_kept(history):
    first = history.end(history.write(workflows.start_workflow, flow(save=["*"]), ME))
    retry = history.end(history.write(runs.retry, first, ME)[0].id)
    step = history.read(lambda tx: tx(select(schema.runs.c.id).where(schema.runs.c.parent_id == retry)).scalar())
    history.write(workflows.keep_workflow, "nightly", flow(fetch=[step]), "test")
    assert len(history.after(99)) == 4
    history.write(workflows.remove_workflow, "nightly")
    assert history.after(0) == set() and history.rows() == {}


def test_uploads_expire_with_their_files_also_one_that_was_never_finished(history):
    upload = Upload.parse({"files": [{"path": "data.csv", "bytes": 10}]})
    whole, half = (history.write(artifacts.begin_upload, upload, ME).id for _ in range(2))
    history.write(artifacts.add_piece, whole, 0, 10, 0), history.write(artifacts.add_piece, half, 0, 5, 0)
    assert history.after(31) == {half}
    history.write(runs.wake_due, 1e12)
    assert history.after(31) == set() and history.rows() == {"garbage": 2}


def test_a_session_stays_whole_while_it_is_used_scheduled_or_forked(history):
    _, used, scheduled, forked = turns = [history.turn() for _ in range(4)]
    spec = ScheduleSpec.parse({"in": "99d", "turn": {"text": "Again", "session_id": scheduled.session_id}})
    schedule = history.write(schedules.create_schedule, spec, ME)
    history.after(20)
    again = history.end(history.write(sessions.send_message, used.session_id, TurnSpec(text="More"), ME).id)
    history.write(sessions.fork, forked.session_id, None, ME)
    assert history.after(20) == {again, used.id, scheduled.id, forked.id}
    assert history.orphans() == [turns[0].session_id]
    history.write(schedules.remove_schedule, schedule.id)
    assert history.after(20) == set() and history.rows() == {"garbage": 4, "workspaces": 4}


def test_deleting_a_session_leaves_its_spills_and_its_workspace_to_its_forks_and_then_nothing(history):
    turn = history.turn(tags=["mine"])
    history.write(runs.keep_attempt, turn.id, 1, {})
    forks = [history.write(sessions.fork, turn.session_id, None, ME).id]
    history.write(retention.remove_session, turn.session_id)
    forks.append(history.write(sessions.fork, forks[0], None, ME).id)
    for each in forks:
        assert history.rows()["spills"] == 1 and not history.orphans()
        assert history.read(sessions.may_read, each, turn.id)
        history.write(retention.remove_session, each)
    assert history.rows() == {"garbage": 1, "workspaces": 1} and history.orphans() == [turn.session_id]


def test_a_steps_session_cannot_be_deleted_while_its_workflow_goes_on(history):
    steps = {"think": {"ask": "Hello"}, "other": {"run": "true"}}
    id = history.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps}), {}), ME)
    [turn] = history.read(workflows.step_runs_after, id, "think", 0, 1)
    history.end(turn.id)
    with pytest.raises(Conflict, match=id):
        history.write(retention.remove_session, turn.session_id)
    history.end(id)
    history.write(retention.remove_session, turn.session_id)


def test_a_workspace_is_an_orphan_only_if_it_was_a_sessions_own_and_nothing_names_it(history):
    history.turn(workspace="site")
    lent, worked_in = history.turn().session_id, history.turn().session_id
    history.after(20)
    history.write(sessions.open_session, SessionSpec(workspace=lent), ME)
    job = history.job(workspace=worked_in)
    history.write(retention.remove_session, worked_in)
    assert history.after(20) == {job} and history.orphans() == []
    history.end(job)
    assert history.after(31) == set() and history.orphans() == sorted([lent, worked_in])


def test_a_retention_with_no_unit_is_refused_and_not_taken_for_seconds(monkeypatch):
    monkeypatch.setenv("SEAMS_RETENTION", "30")
    with pytest.raises(InvalidInput, match=r"SEAMS_RETENTION: 30 has no unit\. Write it like 30d"):
        Settings.load()
