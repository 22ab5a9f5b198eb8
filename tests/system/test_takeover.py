"""Turns whose worker dies, stops or is paused, on PostgreSQL. Each row of the resume table has its test here."""

import threading

import psutil
import pytest
from support import hazards
from support.fleet import Fleet
from support.model import ScriptedModel
from support.replies import Reply, call
from support.scenarios import BRIEF, LEAN, outlast, running, scenario
from support.servers import Redis
from support.waiting import until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    folder, ledger = tmp_path_factory.mktemp("takeover"), postgres.new_database()
    with (
        Redis() as redis,
        ScriptedModel() as model,
        Fleet(folder, ledger, redis.url, model, LEAN + hazards.ROW) as fleet,
    ):
        fleet.model = model
        fleet.scheduler(**BRIEF)
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def results(fleet, turn):
    return [event["data"]["text"] for event in fleet.events(turn, "tool-result")]


def shared(case):
    return "--volume", f"{case.name}={case.folder}"


def await_stream(fleet, turn):
    until(lambda: any(request.hanging.is_set() for request in fleet.model.requests(turn["text"])))


def first_then(first, later):
    """A reply that differs once the model is asked again."""
    replies = [first]
    return lambda request: replies.pop() if replies else later


@scenario
def test_the_turns_of_a_killed_worker_resume_elsewhere_from_wherever_each_stood(fleet, case):
    one = case.worker("one", *shared(case), SEAMS_LEASE="4s")
    midway = first_then(Reply("Half a thou", hang=threading.Event()), "A whole thought")
    asking = case.ask(call("bash", command=case.mark("finished")), midway)
    calls = [call("bash", command=f"{case.mark('began $$')}; {case.gate('never')}"), call("bash", command="echo next")]
    unsafe = case.ask(calls, "Decided")
    repeatable = case.ask(call("look", folder=str(case.folder)), "Looked")
    await_stream(fleet, asking)
    [pid] = [mark.split()[1] for mark in case.await_marks(3) if mark.startswith("began")]
    two = case.worker("two", *shared(case))
    one.kill()
    case.open()
    ended = [fleet.finish(turn) for turn in (asking, unsafe, repeatable)]
    assert [turn["answer"] for turn in ended] == ["A whole thought", "Decided", "Looked"]
    assert {(turn["worker"], turn["attempt"]) for turn in ended} == {(two.name, 1)}
    assert sorted(case.marks) == [f"began {pid}", "finished", "looked", "looked"]
    assert [request.step for request in fleet.model.requests(asking["text"])] == [0, 1, 1]
    unknown, following = results(fleet, unsafe)
    assert (unknown.startswith("Outcome unknown"), following, results(fleet, repeatable)) == (True, "next\n", ["seen"])
    until(lambda: not running(pid))


@scenario
def test_a_paused_workers_late_answer_is_refused_and_the_next_step_runs_once(fleet, case):
    one, speak = case.worker("one", *shared(case), **BRIEF), threading.Event()
    late = Reply(call("bash", command=case.mark("late")), hang=speak)
    turn = case.ask(first_then(late, call("bash", command=f"{case.mark('step')}; {case.gate()}")), "Done")
    await_stream(fleet, turn)
    one.pause()
    two = case.worker("two", *shared(case))
    case.await_marks()
    speak.set()
    one.resume()
    fleet.await_worker(one)
    case.open()
    assert (fleet.finish(turn)["answer"], fleet.show(turn)["worker"], case.marks) == ("Done", two.name, ["step"])
    assert len(fleet.events(turn, "assistant-message")) == 2
    two.stop()
    assert fleet.finish(case.ask("Back at work"))["worker"] == one.name


@scenario
def test_a_paused_worker_adopts_its_own_job_and_its_foreground_command_ends_with_its_lease(fleet, case):
    worker = case.worker(**BRIEF)
    job = case.job(f"echo before; {case.mark('job')}; {case.gate()}; echo after")
    case.await_marks()
    turn = case.ask(call("bash", command=f"{case.mark('$$')}; {case.gate('never')}"), "Done")
    pid = case.await_marks(2)[1]
    worker.pause()
    fleet.reach(job, "waiting", "worker-lost")
    until(lambda: not running(pid))
    worker.resume()
    fleet.reach(job, "running")
    case.open()
    assert (fleet.finish(job)["stdout"]["preview"], fleet.finish(turn)["answer"]) == ("before\nafter\n", "Done")
    assert (case.marks, "Outcome unknown" in results(fleet, turn)[0]) == (["job", pid], True)


@scenario
def test_a_worker_that_is_paused_just_as_it_starts_a_job_does_not_start_it_once_it_is_lost(fleet, case):
    worker = case.worker(**BRIEF)
    job = case.job(f"pause; {case.mark('late')}", provider="fatal")
    until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
    fleet.reach(job, "failed", "lost", timeout=60)
    worker.resume()
    assert fleet.finish(case.job(case.mark("next")))["state"] == "succeeded"
    assert case.marks == ["next"]


@scenario
def test_sigterm_in_mid_stream_hands_the_turn_back_and_partial_text_is_no_answer(fleet, case):
    worker = case.worker()
    turn = case.ask(Reply("Half a thou", hang=threading.Event()))
    await_stream(fleet, turn)
    fleet.model.script(turn["text"], "A whole thought")
    worker.stop()
    assert (worker.process.exitcode, fleet.show(turn)["state"] in ("waiting", "queued")) == (0, True)
    worker.start()
    assert (fleet.finish(turn)["answer"], fleet.show(turn)["attempt"]) == ("A whole thought", 1)


@scenario
def test_a_turn_that_keeps_killing_its_worker_fails_at_the_cap_and_other_work_goes_on(fleet, case):
    worker = case.worker(SEAMS_GRACE="3s")
    job = case.job(f"{case.mark('job')}; {case.gate()}")
    case.await_marks()
    ended, deaths = outlast(fleet, case.ask(call("crash")), worker)
    assert (ended["state"], ended["reason"], deaths) == ("failed", "lost", 5)
    assert "5 workers in a row died" in ended["error"]
    assert len(results(fleet, ended)) == 1
    case.open()
    assert (fleet.finish(job)["state"], case.marks) == ("succeeded", ["job"])


@scenario
def test_a_worker_whose_event_loop_is_blocked_says_where_and_exits_so_that_its_runs_go_on(fleet, case):
    worker = case.worker(SEAMS_LEASE="4s", SEAMS_GRACE="2s")
    job = case.job(f"{case.mark('job')}; {case.gate()}")
    case.await_marks()
    ended, deaths = outlast(fleet, case.ask(call("freeze"), "Thawed"), worker)
    assert (ended["answer"], deaths, "Outcome unknown" in results(fleet, ended)[0]) == ("Thawed", 1, True)
    assert "in freeze" in worker.log.read_text().partition("event loop has been blocked for 6s")[2]
    case.open()
    assert (fleet.finish(job)["state"], case.marks) == ("succeeded", ["job"])


@scenario
def test_a_job_that_kills_its_worker_before_it_can_start_fails_at_the_cap(fleet, case):
    worker = case.worker(SEAMS_GRACE="3s")
    ended, deaths = outlast(fleet, case.job("true", provider="fatal"), worker)
    assert (ended["state"], ended["reason"], deaths) == ("failed", "lost", 5)
    fleet.await_worker(worker)
    broken = fleet.finish(case.job("raise", provider="fatal"))
    assert (broken["reason"], broken["error"]) == ("error", 'KeyError: "a provider\'s bug"')
    assert "Traceback" in worker.log.read_text()
    worker.log.write_text("")


@scenario
def test_a_job_and_a_tool_call_that_last_many_leases_start_once(fleet, case):
    case.worker(SEAMS_LEASE="3s", SEAMS_GRACE="3s")
    job = case.job(f"{case.mark('job')}; sleep 9; echo over", retries=1)
    turn = case.ask(call("bash", command=f"{case.mark('call')}; sleep 9; echo over"), "Done")
    assert (fleet.finish(job)["attempt"], fleet.output(job)) == (1, b"over\n")
    assert (fleet.finish(turn)["answer"], results(fleet, turn)) == ("Done", ["over\n"])
    assert sorted(case.marks) == ["call", "job"]


@scenario
def test_short_jobs_pass_a_long_one_on_two_workers_of_one_slot(fleet, case):
    for name in ("one", "two"):
        case.worker(name, "--job-slots", 1)
    long = case.job(case.gate())
    short = [case.job("true") for _ in range(5)]
    assert {fleet.finish(job)["state"] for job in short} == {"succeeded"}
    assert fleet.reach(long, "running")["worker"] not in {fleet.show(job)["worker"] for job in short}


@scenario
def test_a_terminal_outlasts_the_lease_on_a_worker_that_has_nothing_else_to_do(fleet, case):
    (whole := case.folder / "seams.yml").write_text("[]")  # a lean worker has no terminals
    case.worker(SEAMS_LEASE="4s", SEAMS_CONFIG=str(whole))
    opening = call("terminal_open", command=f"sleep 5 && {case.mark('alive')}", wait=0)
    fleet.finish(turn := case.ask(opening, "Opened"))
    assert results(fleet, turn)[0].startswith("Opened the terminal")
    assert until(lambda: case.marks) == ["alive"]
