"""What a schedule's occurrences become, on a clock that is moved."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import select
from support.desk import FOREVER, ME, START

from seams.errors import Conflict, InvalidInput
from seams.ledger import fleet, retention, runs, schedules, schema, sessions
from seams.records.fleet import WorkerFacts
from seams.records.options import SessionSpec
from seams.records.schedules import Backfill, ScheduleSpec

DAY = 86400


def add(desk, **fields):
    target = {} if fields.keys() & {"turn", "workflow"} else {"job": {"command": "true"}}
    return desk.write(schedules.create_schedule, ScheduleSpec.parse({"name": "it"} | target | fields), ME)


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


def made(desk):
    query = select(schema.runs).where(schema.runs.c.schedule_id.is_not(None)).order_by(schema.runs.c.due_at)
    return desk.read(lambda tx: [runs.RunRow.of(row) for row in tx(query)])


def history(desk):
    return [(run.due_at - START, " ".join(filter(None, [run.state, run.reason]))) for run in made(desk)]


def outlook(desk):
    shown = desk.read(schedules.show, "it")
    return shown.state, [each.timestamp() - START for each in shown.next[:2]]


def work(desk):
    """Run all that is due, and return the due times that ran side by side."""
    rounds = []
    while taken := desk.take():
        rounds.append(sorted(run.due_at - START for run in taken))
        for run in taken:
            desk.finish(run)
    return rounds


def test_an_interval_does_not_drift_however_late_it_is_fired(desk):
    add(desk, every=10)
    for pause in (9.9, 3, 11, 6.1):
        desk.wait(pause), work(desk)
    assert history(desk) == [(10, "succeeded"), (20, "succeeded"), (30, "succeeded")]
    assert outlook(desk) == ("active", [40, 50])


@pytest.mark.parametrize("timing", [{"cron": "* * * * *"}, {"every": 60}])
def test_a_day_of_downtime_gives_one_run_and_one_record_of_the_rest(desk, timing):
    add(desk, **timing)
    desk.wait(DAY + 5)
    assert history(desk) == [(60, "skipped missed"), (DAY, "queued")]
    assert made(desk)[0].result["missed_until"] == "2027-01-01T23:59:00Z"


def test_catching_up_on_all_is_bounded_and_runs_one_at_a_time(desk):
    add(desk, every=60, catch_up="all")
    desk.wait(180)
    assert work(desk) == [[60], [120], [180]]
    desk.wait(DAY)
    missed, *caught = history(desk)[3:]
    assert (missed, len(caught), caught[-1][0]) == ((240, "skipped missed"), 100, DAY + 180)
    assert [run.due_at - START for run in desk.take()] == [caught[0][0]]


def test_catching_up_on_none_runs_only_what_is_on_time(desk):
    add(desk, cron="@hourly", catch_up="none")
    desk.wait(2 * 3600 + 61)
    desk.wait(3600 - 2)
    assert history(desk) == [(3600, "skipped missed"), (3 * 3600, "queued")]


@pytest.mark.parametrize(
    ("overlap", "states", "rounds"),
    [
        ("skip", ["skipped overlap", "skipped overlap"], []),
        ("queue", ["waiting dependency", "waiting dependency"], [[20], [30]]),
        ("allow", ["queued", "queued"], [[20, 30]]),
        ("replace", ["cancelled", "waiting dependency"], [[30]]),
    ],
)
def test_the_overlap_policy_decides_while_a_run_goes_on(desk, overlap, states, rounds):
    add(desk, every=10, overlap=overlap)
    desk.wait(10)
    [first] = desk.take()
    desk.wait(10), desk.wait(10)
    assert [state for _, state in history(desk)] == ["running", *states]
    assert bool(made(desk)[0].cancelled_by) == (overlap == "replace")
    desk.finish(first)
    assert work(desk) == rounds


def test_a_queue_is_bounded_and_goes_on_past_a_failure_or_a_cancel(desk, monkeypatch):
    monkeypatch.setattr(schedules.occurrences, "MAX_QUEUED", 2)
    add(desk, every=10, overlap="queue")
    for _ in range(4):
        desk.wait(10)
    [first] = desk.take()
    desk.cancel(made(desk)[1])
    assert not desk.take()
    desk.finish(first, "exit"), work(desk)
    assert [state for _, state in history(desk)] == ["failed exit", "cancelled", "succeeded", "skipped overlap"]


def test_jitter_delays_a_start_within_its_bound_and_leaves_the_due_time(desk):
    for number in range(40):
        add(desk, name=str(number), every=100, jitter=10)
    desk.wait(100)
    assert set(history(desk)) == {(100, "waiting sleep")}
    desk.wait(5)
    early = len(desk.take())
    desk.wait(5)
    assert 0 < early < 40 and early + len(desk.take()) == 40


@pytest.mark.parametrize("end", [{"count": 2}, {"until": at(20)}, {"until": at(29)}])
def test_it_ends_at_its_count_or_its_time(desk, end):
    add(desk, every=10, **end)
    assert len(desk.read(schedules.show, "it").next) == 2
    for _ in range(4):
        desk.wait(10), work(desk)
    assert history(desk) == [(10, "succeeded"), (20, "succeeded")] and outlook(desk) == ("ended", [])
    desk.write(schedules.edit_schedule, "it", dict.fromkeys(end))
    assert outlook(desk) == ("active", [50, 60])


def test_a_skip_does_not_use_up_the_count(desk):
    add(desk, every=10, count=2)
    desk.wait(10), desk.wait(10), work(desk), desk.wait(10)
    assert [state for _, state in history(desk)] == ["succeeded", "skipped overlap", "queued"]
    assert outlook(desk) == ("ended", [])


def test_a_pause_is_not_caught_up_but_a_one_off_still_runs(desk):
    add(desk, every=10, catch_up="all"), add(desk, name="once", at=at(15))
    for transition in (schedules.pause_schedule, schedules.resume_schedule):
        assert not made(desk)
        desk.write(transition, "it"), desk.write(transition, "once")
        desk.wait(95 * (transition is schedules.pause_schedule))
    assert history(desk) == [(15, "queued")] and outlook(desk) == ("active", [100, 110])


def test_an_edit_applies_forward_only_and_a_bad_one_changes_nothing(desk):
    add(desk, every=10, overlap="allow")
    desk.wait(13)
    desk.write(schedules.edit_schedule, "it", {"job": {"command": "new"}})
    assert outlook(desk) == ("active", [20, 30])
    desk.write(schedules.edit_schedule, "it", {"cron": "* * * * *", "catch_up": "all"})
    for bad in ({"cron": "0 0 31 4 *"}, {"at": at(-DAY)}, {"job": {"command": "x", "limits": ["nope"]}}, {"evry": 1}):
        with pytest.raises(InvalidInput):
            desk.write(schedules.edit_schedule, "it", bad)
    desk.wait(47)
    assert [(run.due_at - START, run.command) for run in made(desk)] == [(10, "true"), (60, "new")]
    desk.write(schedules.pause_schedule, "it")
    desk.write(schedules.edit_schedule, "it", {"every": 5})
    assert outlook(desk) == ("paused", [])


def test_what_was_due_before_an_edit_or_a_pause_is_neither_lost_nor_changed(desk):
    add(desk, every=10, overlap="allow")
    desk.now += 15
    desk.write(schedules.edit_schedule, "it", {"every": 20, "job": {"command": "new"}})
    desk.now += 25
    desk.write(schedules.pause_schedule, "it")
    assert [(run.due_at - START, run.command) for run in made(desk)] == [(10, "true"), (35, "new")]


def test_a_trigger_runs_now_and_leaves_the_timing(desk):
    add(desk, every=10, count=1)
    for _ in range(2):
        desk.wait(1)
        desk.write(schedules.trigger, "it", ME)
    assert work(desk) == [[1, 2]] and outlook(desk) == ("active", [10])


def test_a_backfill_runs_each_occurrence_that_has_no_run_once_and_in_order(desk):
    add(desk, cron="@daily")
    desk.wait(2 * DAY), work(desk)
    span = Backfill(start=at(-DAY), end=at(9 * DAY))
    assert len(desk.write(schedules.backfill, "it", span, ME)) == 3 and not desk.write(
        schedules.backfill, "it", span, ME
    )
    assert work(desk) == [[-DAY], [0], [DAY]]
    for start, words in ((-300 * DAY, "up to 200"), (3 * DAY, "in the past")):
        with pytest.raises(InvalidInput, match=words):
            desk.write(schedules.backfill, "it", Backfill(start=at(start), end=span.end), ME)


def test_a_workflow_is_one_run_to_its_policy_and_its_steps_know_the_due_time(desk):
    add(desk, every=10, workflow={"steps": {"one": {"run": "true"}, "each": {"run": "true", "for_each": [1]}}})
    desk.wait(10), desk.wait(10)
    assert work(desk) == [[10, 10]] and history(desk) == [(10, "succeeded"), (20, "skipped overlap")]


def test_a_retry_by_hand_keeps_the_due_time(desk):
    add(desk, at=at(10))
    desk.wait(500), desk.finish(*desk.take(), "exit")
    again = desk.write(runs.retry, made(desk)[0].id, ME)[0]
    assert again.variables()["SEAMS_DUE_AT"] == "2027-01-01T00:00:10Z"


def test_an_occurrence_that_has_become_impossible_fails_and_holds_up_no_other(desk):
    session = desk.write(sessions.open_session, SessionSpec(), ME)
    add(desk, every=10, turn={"text": "Hello", "session_id": session.id}), add(desk, name="other", every=11)
    desk.write(retention.remove_session, session.id)
    desk.wait(11)
    assert history(desk) == [(10, "failed error"), (11, "queued")]
    with pytest.raises(Conflict, match="seams schedule trigger"):
        desk.write(runs.retry, made(desk)[0].id, ME)


def test_one_whose_count_was_lowered_during_a_pause_has_ended(desk):
    add(desk, every=10)
    desk.wait(10)
    desk.write(schedules.pause_schedule, "it"), desk.write(schedules.edit_schedule, "it", {"count": 1})
    desk.write(schedules.resume_schedule, "it")
    assert outlook(desk) == ("ended", [])


def test_one_that_would_never_run_or_whose_name_is_taken_is_refused(desk):
    for timing, words in (({"at": at(-61)}, "is in the past"), ({"every": 10, "until": at(5)}, "ends at")):
        with pytest.raises(InvalidInput, match=words):
            add(desk, **timing)
    add(desk, every=10)
    with pytest.raises(Conflict, match="named 'it' exists"):
        add(desk, every=20)


@pytest.mark.parametrize("target", [{}, {"workflow": {"steps": {"it": {"run": "true"}}}}], ids=["job", "workflow"])
@pytest.mark.parametrize(("had_ended", "second"), [(True, "succeeded"), (False, "skipped overlap")])
def test_overlap_is_judged_only_once_a_job_that_was_left_to_its_keeper_is_seen_again(desk, target, had_ended, second):
    add(desk, every=1000, **target)
    desk.wait(1000)
    [job] = desk.take()
    desk.write(runs.leave, desk.worker)
    desk.now += 1500
    desk.write(schedules.fire_due)
    desk.write(fleet.join, desk.worker, WorkerFacts(), FOREVER)
    job = desk.write(runs.adopt, desk.worker, job.id, job.epoch)
    desk.wait(1)
    assert len(history(desk)) == 1
    if had_ended:
        desk.finish(job)
    desk.wait(schedules.ADOPTED_WITHIN), work(desk)
    assert history(desk)[1] == (2000, second)
