"""What limits let start, on a clock that is moved."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event
from support.desk import FOREVER, ME, Desk

from seams.domain.plans import checked
from seams.errors import InvalidInput
from seams.ledger import fleet, limits, runs, sessions, workflows
from seams.ledger.runs import Claim, lifecycle
from seams.records.budgets import Budget
from seams.records.events import ModelAnswered
from seams.records.fleet import WorkerFacts
from seams.records.limits import LimitSpec
from seams.records.messages import Finish
from seams.records.options import NewTurn
from seams.records.runs import Reason, Usage
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import WorkflowSpec


def limit(desk, name="it", **bounds):
    return desk.write(limits.set_limit, name, LimitSpec.parse(bounds))


def names(taken):
    return [run.name for run in taken]


def in_use(desk):
    return {each.name: (each.running, each.waiting) for each in desk.read(limits.listing)}


def test_runs_start_by_priority_and_then_by_age_also_after_waiting_for_a_limit(desk):
    ranks = {"low": -1, "old": 0, "new": 0, "high": 5}
    for name, priority in ranks.items():
        desk.job(name, priority=priority)
    assert names(desk.take()) == ["high", "old", "new", "low"]
    limit(desk, concurrency=1), desk.job("first", limits=["it"])
    started = desk.take()
    for name, priority in ranks.items():
        desk.job(name, priority=priority, limits=["it"])
        assert not desk.take()
    for _ in ranks:
        desk.finish(started[-1])
        started += desk.take()
    assert names(started) == ["first", "high", "old", "new", "low"]


def test_a_full_limit_holds_up_no_other_work_and_raising_or_removing_it_releases(desk):
    limit(desk, concurrency=2)
    last = [desk.job("held", limits=["it"], priority=9) for _ in range(40)][-1]
    desk.job("free")
    assert names(desk.take()) == ["held", "held", "free"] and desk.state(last) == "waiting limit"
    assert in_use(desk) == {"it": (2, 38)}
    limit(desk, concurrency=5)
    assert len(desk.take()) == 3
    desk.write(limits.remove_limit, "it"), desk.wait(0)
    assert len(desk.take()) == 35


def test_lowering_a_limit_stops_nothing_and_starts_nothing_until_there_is_room(desk):
    limit(desk, concurrency=2)
    for _ in range(3):
        desk.job(limits=["it"])
    first, second = desk.take()
    limit(desk, concurrency=1), desk.finish(first)
    assert not desk.take() and desk.state(second) == "running"
    desk.finish(second)
    assert len(desk.take()) == 1


def test_a_pattern_counts_each_name_apart_and_the_closest_limit_governs(desk):
    for name, concurrency in {"repo:*": 1, "repo:big-*": 2, "repo:big-one": 3}.items():
        limit(desk, name, concurrency=concurrency)
    step = {"run": "true", "for_each": ["a", "b", "big-x", "big-one"] * 4, "limits": ["repo:{{ item }}"]}
    desk.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": {"each": step}}), {}), ME)
    taken = desk.take()
    assert sorted(run.memo.item for run in taken) == ["a", "b", *["big-one"] * 3, *["big-x"] * 2]
    desk.finish(taken[1])
    assert [run.memo.item for run in desk.take()] == ["b"]


def test_a_run_takes_all_of_its_limits_or_none(desk):
    limit(desk, "a", concurrency=1), limit(desk, "b", concurrency=1)
    desk.job("b", limits=["b"]), desk.job("both", limits=["b", "a"]), desk.job("a", limits=["a"])
    b, a = desk.take()
    assert names([b, a]) == ["b", "a"]
    desk.finish(b)
    assert not desk.take() and in_use(desk) == {"a": (1, 1), "b": (0, 0)}
    desk.finish(a)
    assert names(desk.take()) == ["both"]


def test_a_rate_holds_over_every_window_whether_or_not_runs_have_ended(desk):
    limit(desk, rate="3/m"), desk.job(limits=["it"])
    desk.finish(*desk.take()), desk.wait(30)
    for _ in range(7):
        desk.job(limits=["it"])
    started = []
    for pause in (0, 29, 2, 28, 2, 30, 30):
        desk.wait(pause)
        started.append(len(desk.take()))
    assert started == [2, 0, 1, 0, 2, 1, 1]


def test_a_waiter_that_is_cancelled_as_it_wakes_passes_its_place_on(desk):
    limit(desk, concurrency=1)
    _, woken, _ = [desk.job(name, limits=["it"]) for name in ("first", "woken", "last")]
    desk.finish(*desk.take()), desk.cancel(woken)
    assert names(desk.take()) == ["last"]


def test_a_job_between_attempts_holds_no_slot(desk):
    limit(desk, concurrency=1)
    desk.job("flaky", limits=["it"], retries=1), desk.job("next", limits=["it"])
    desk.finish(*desk.take(), Reason.EXIT)
    assert names(desk.take()) == ["next"]


def test_a_lost_job_keeps_its_slot_for_as_long_as_it_may_still_run(desk):
    limit(desk, concurrency=1)
    lost, _ = desk.job(limits=["it"]), desk.job("next", limits=["it"])
    desk.write(fleet.join, doomed := fleet.Claimant("wrk_two", "two", "two", "volume"), WorkerFacts(), 10)
    assert desk.write(runs.claim, doomed, [lost.route]).run.id == lost.id
    desk.wait(11), desk.write(fleet.expire, FOREVER), desk.wait(0)
    assert desk.state(lost) == "waiting worker-lost" and not desk.take()
    desk.wait(100)
    assert desk.state(lost) == "failed lost" and names(desk.take()) == ["next"] and in_use(desk) == {"it": (1, 0)}


def turn(desk, *names):
    desk.write(sessions.submit_turn, NewTurn(text="Hello", limits=list(names)), ME)
    [run] = desk.take()
    return run, desk.write(sessions.begin_turn, Claim.of(run), Budget())


def test_a_parked_turn_holds_no_slot_and_needs_one_to_go_on(desk):
    limit(desk, concurrency=1)
    (parked, _), job = turn(desk, "it"), desk.job(limits=["it"])
    assert not desk.take()
    nap = sessions.Parking(Reason.SLEEP, [Wait(WaitKind.TIMER, deadline=desk.now + 5)])
    desk.write(sessions.park_turn, Claim.of(parked), nap)
    [running] = desk.take()
    desk.wait(5)
    assert running.id == job.id and not desk.take() and desk.state(parked) == "waiting limit"
    desk.finish(running)
    assert [run.id for run in desk.take()] == [parked.id]


@pytest.mark.parametrize(("bound", "raised"), [({"tokens": 30}, {"tokens": 31}), ({"spend": 1}, {"spend": 1.5})])
def test_a_budget_is_shared_for_each_key_and_what_it_stopped_goes_on_once_it_is_raised(desk, bound, raised):
    limit(desk, "team:*", **bound)
    usage = Usage(input_tokens=10, output_tokens=5, cost=0.5)
    for _ in range(2):
        run, progress = turn(desk, "team:a")
        answer = ModelAnswered(blocks=[], finish=Finish.STOP, model="none", usage=usage)
        desk.write(sessions.commit_step, Claim.of(run), progress.events[-1].seq, [answer])
    held, _ = desk.job("a", limits=["team:a"]), desk.job("b", limits=["team:b"])
    assert names(desk.take()) == ["b"] and desk.state(held) == "waiting budget"
    shown = limit(desk, "team:*", **raised)
    assert (shown.tokens_used, shown.spent, names(desk.take())) == (30, 1, ["a"])


def test_retention_forgets_only_the_keys_that_hold_nothing(desk):
    def collect_garbage():
        after = ""
        while after := desk.write(limits.forget_idle, desk.now - 60, after, 2):
            pass
        return sorted(meter.name for meter in desk.read(limits.all_meters))

    limit(desk, "k:*", concurrency=1), limit(desk, "k:rate*", rate="1/h"), limit(desk, "k:wait*", tokens=0)
    run, progress = turn(desk, "k:spent")
    answer = ModelAnswered(blocks=[], finish=Finish.STOP, model="none", usage=Usage(input_tokens=1))
    desk.write(sessions.commit_step, Claim.of(run), progress.events[-1].seq, [answer])
    desk.write(
        sessions.park_turn, Claim.of(run), sessions.Parking(Reason.SLEEP, [Wait(WaitKind.TIMER, deadline=FOREVER)])
    )
    for name in ("a", "b", "c", "rate", "wait", "busy"):
        desk.job(name, limits=[f"k:{name}"])
    for job in desk.take()[:-1]:
        desk.finish(job)
    desk.wait(120)
    before = desk.read(limits.listing)
    assert collect_garbage() == ["k:busy", "k:rate", "k:spent", "k:wait"] and desk.read(limits.listing) == before
    held = [desk.job(name, limits=[f"k:{name}"]) for name in ("a", "a", "rate", "busy")]
    assert names(desk.take()) == ["a"]
    desk.cancel(held[2]), desk.wait(3600)
    assert collect_garbage() == ["k:a", "k:busy", "k:spent", "k:wait"]
    assert desk.read(limits.starts_since, "k:rate", 0) == (0, None)


def test_a_turn_that_waits_for_a_budget_still_runs_out_of_time(desk):
    limit(desk, tokens=1)
    run, _ = turn(desk, "it")
    limit(desk, tokens=0)
    desk.write(sessions.park_turn, Claim.of(run), sessions.Parking(deadline=desk.now + 60))
    assert not desk.take() and desk.state(run) == "waiting budget"
    desk.wait(61)
    assert desk.state(run) == "failed timeout" and in_use(desk) == {"it": (0, 0)}


def test_claims_at_the_same_moment_pass_no_limit(desk):
    limit(desk, concurrency=3)
    routes = [desk.job(limits=["it"], labels={"on": str(number % 6)}).route for number in range(24)]
    with ThreadPoolExecutor(6) as threads:
        taken = list(threads.map(lambda route: desk.write(runs.claim, desk.worker, [route]).run, routes))
    assert len(list(filter(None, taken))) == 3 and in_use(desk) == {"it": (3, 21)}


def test_a_limit_that_is_unknown_or_makes_no_sense_is_refused(desk):
    refusals = {"at least one": {}, "not a rate": {"rate": "10"}, "concurrency": {"concurrency": 0}}
    for words, bounds in (refusals | {"at most one '": {"name": "*:*", "concurrency": 1}}).items():
        with pytest.raises(InvalidInput, match=words):
            limit(desk, **bounds)
    with pytest.raises(InvalidInput, match="no limit 'it'"):
        desk.job(limits=["it"])


def test_a_plain_job_costs_no_statement_about_limits_workflows_files_or_webhooks(tmp_path):
    def trace(connection):
        connection.connection.driver_connection.set_trace_callback(said.append)

    def tables(**options):
        said.clear()
        desk.job(**options), desk.finish(*desk.take())
        return set(re.findall(r"(?:FROM|INTO|UPDATE|JOIN) \"?([a-z_]+)", " ".join(said))) - {"found", "tallies"}

    said, desk = [], Desk(f"sqlite:///{tmp_path / 'ledger.db'}")
    event.listen(desk.ledger._engine, "engine_connect", trace)
    with closing(desk.ledger):
        desk.ledger.migrate(), limit(desk.clear(), concurrency=1)
        assert tables() == {"runs", "workers"}
        assert tables(limits=["it"], webhook={"url": "http://127.0.0.1/"}) >= {"slots", "outbox"}


def test_a_run_that_cannot_be_advanced_holds_up_no_other_and_is_tried_again(desk, monkeypatch, caplog):
    first = desk.job()
    broken, sound = desk.job("broken", after=[first.id]), desk.job(after=[first.id])

    def release_and_break(tx, run, release=runs.release):
        release(tx, run)
        assert run.name != "broken"

    with monkeypatch.context() as patched:
        patched.setattr(lifecycle, "release", release_and_break)
        desk.finish(*desk.take())
    assert [desk.state(run) for run in (first, broken, sound)] == ["succeeded", "waiting dependency", "queued"]
    assert broken.id in caplog.text
    desk.wait(runs.PUT_OFF)
    assert desk.state(broken) == "queued"
