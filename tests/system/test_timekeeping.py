"""Schedules and limits in a fleet whose schedulers, workers and broker fail."""

from datetime import datetime
from itertools import pairwise

import psycopg
import pytest
from support.fleet import Fleet
from support.model import ScriptedModel, call
from support.scenarios import BRIEF, LEAN, own_fleet, scenario
from support.servers import Redis
from support.waiting import until

ROWS = LEAN + "- {id: schedules, config: {quota: 2}}\n- {id: model, config: {prices: {input: 1000, output: 2000}}}"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    folder, ledger = tmp_path_factory.mktemp("timekeeping"), postgres.new_database()
    with Redis() as redis, ScriptedModel() as model, Fleet(folder, ledger, redis.url, model, ROWS) as fleet:
        fleet.model, fleet.broker, fleet.postgres = model, redis, postgres
        fleet.scheduler()
        fleet.api()
        fleet.worker("shared")
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def set_limit(fleet, name, **bounds):
    return fleet.call("PUT", f"/limits/{name}", json=bounds)


def in_use(fleet, name):
    return next((each["running"], each["waiting"]) for each in fleet.get("/limits")["items"] if each["name"] == name)


@scenario
def test_two_schedulers_that_are_cut_off_and_killed_account_for_each_occurrence_once(fleet, case):
    ledger = fleet.postgres.new_database()
    with Redis() as redis, Fleet(case.folder / "fleet", ledger, redis.url) as own:
        named = {"SEAMS_LEDGER_URL": f"{ledger}?application_name=scheduler"}
        schedulers = [own.scheduler(name, **named) for name in ("one", "two")]
        own.api()
        added = own.post("/schedules", every=1, overlap="allow", job={"command": "true"})

        def await_another():
            seen = len(own.everything("/runs"))
            until(lambda: len(own.everything("/runs")) > seen, timeout=60)

        with psycopg.connect(ledger, autocommit=True) as connection:
            cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'scheduler'"
            for fault in ("cut", "kill", "cut"):
                await_another()
                if fault == "cut":
                    assert connection.execute(f"{cut} AND datname = current_database()").fetchall()
                for scheduler in schedulers * (fault == "kill"):
                    scheduler.kill(), scheduler.start()
        await_another()
        first, covered = seconds(added["next"][0]), []
        for run in own.everything("/runs", schedule_id=added["id"]):
            start, end = (seconds(each) - first for each in (run["due_at"], run.get("missed_until") or run["due_at"]))
            assert start == pytest.approx(round(start), abs=0.002)
            covered += range(round(start), round(end) + 1)
        assert sorted(covered) == list(range(len(covered))) and len(covered) >= 4
        assert "Traceback" not in own.logs(), own.logs()


@scenario
def test_each_run_of_a_schedule_knows_its_due_time(fleet, case):
    job = {"command": case.mark("$SEAMS_DUE_AT")}
    added = fleet.post("/schedules", cron="0 12 1 1 *", tz="Asia/Tokyo", job=job)
    fleet.post(f"/schedules/{added['id']}/backfill", start="2020-01-01T00:00", end="2021-06-01T00:00")
    assert case.await_marks(2) == ["2020-01-01T03:00:00Z", "2021-01-01T03:00:00Z"]


@scenario
def test_an_agents_schedules_have_a_quota_and_a_shortest_interval(fleet, case):
    def create(**timing):
        return call("schedule_create", prompt="Again", **timing)

    def delete_one(request):
        return call("schedule_delete", schedule_id=request.tool_results[1].split()[1].rstrip(":"))

    daily = create(every="1d")
    by_proxy = call("subagent", prompt="<proxy>")
    fleet.model.script("<proxy>", daily, lambda request: request.last)
    fleet.model.script("<quota>", create(every=5), daily, daily, by_proxy, delete_one, daily, "Done.")
    turn = fleet.finish(fleet.ask("<quota>"))
    hasty, _, _, third, _, fourth = fleet.model.requests("<quota>")[-1].tool_results
    assert "once in 1m at most" in hasty and "already has 2 schedules" in third and fourth.startswith("Scheduled")
    assert [each["owner_id"] for each in fleet.everything("/schedules")].count(turn["session_id"]) == 2


@scenario
def test_two_runs_under_a_limit_of_one_both_finish_though_redis_is_flushed(fleet, case):
    set_limit(fleet, case.name, concurrency=1)
    command = f"{case.mark('in')}; {case.gate()}; {case.mark('out')}"
    runs = [fleet.job(command, limits=[case.name]) for _ in range(2)]
    until(lambda: in_use(fleet, case.name) == (1, 1))
    fleet.broker.flush(), case.open()
    assert [fleet.finish(run)["state"] for run in runs] == ["succeeded"] * 2
    assert case.marks == ["in", "out"] * 2 and in_use(fleet, case.name) == (0, 0)


@scenario
def test_no_slot_leaks_when_a_worker_dies(_, case):
    """On a fleet of its own, or the worker might take the other tests' runs with it."""
    with own_fleet(case, **BRIEF) as fleet:
        set_limit(fleet, case.name, concurrency=1)
        worker = case.worker()
        doomed = case.job(f"{case.mark('in')}; {case.gate()}", limits=[case.name])
        case.await_marks()
        following = fleet.reach(fleet.job("true", limits=[case.name]), "waiting", "limit")
        worker.kill()
        fleet.worker("other", SEAMS_LEASE="30s")
        lost, following = fleet.finish(doomed), fleet.finish(following)
        assert (lost["reason"], following["state"], in_use(fleet, case.name)) == ("lost", "succeeded", (0, 0))
        assert seconds(following["started_at"]) >= seconds(lost["finished_at"])


@scenario
def test_an_agents_child_counts_and_gets_the_slot_that_its_parked_parent_gave_up(fleet, case):
    set_limit(fleet, case.name, concurrency=1)
    fleet.model.script("<parent>", call("subagent", prompt="<child>"), "Done.")
    fleet.model.script("<child>", lambda _: str(in_use(fleet, case.name)))
    assert fleet.finish(fleet.ask("<parent>", limits=[case.name]))["answer"] == "Done."
    assert "(1, 0)" in fleet.model.requests("<parent>")[-1].tool_results[0]
    assert set_limit(fleet, case.name, concurrency=1)["tokens_used"] == 45


@scenario
def test_a_turn_stops_at_the_spending_cap_and_goes_on_when_it_is_raised(fleet, case):
    set_limit(fleet, case.name, spend=0.03)
    fleet.model.script("<spender>", *[call("job_list")] * 3, "Done.")
    turn = fleet.reach(fleet.ask("<spender>", limits=[case.name]), "waiting", "budget")
    assert len(fleet.model.requests("<spender>")) == 2
    assert "seams limit set" in fleet.get(f"/runs/{turn['id']}/why")["summary"]
    assert fleet.finish(fleet.ask("Never begun", limits=[case.name], start_timeout=0.1))["reason"] == "timeout"
    set_limit(fleet, case.name, spend=1)
    assert fleet.finish(turn)["usage"]["cost"] == pytest.approx(0.08) and len(fleet.model.requests("<spender>")) == 4


@scenario
def test_what_a_rate_holds_back_starts_by_itself(fleet, case):
    set_limit(fleet, case.name, rate="1/s")
    runs = [fleet.job("true", limits=[case.name]) for _ in range(3)]
    starts = sorted(seconds(fleet.finish(run)["started_at"]) for run in runs)
    assert all(later - earlier >= 0.999 for earlier, later in pairwise(starts))
