"""A process is killed on either side of each commit of a job, a turn and a schedule, and the work is done once."""

import re
from contextlib import suppress

import httpx
import pytest
from support.fleet import Fleet
from support.model import ScriptedModel
from support.replies import call
from support.scenarios import LEAN, left_by, own_fleet, scenario
from support.servers import Redis, free_port
from support.waiting import until

PRINTED = "".join(f"{number}\n" for number in range(1, 10_001)).encode()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    folder, ledger = tmp_path_factory.mktemp("crashes"), postgres.new_database()
    with Redis() as redis, ScriptedModel() as model, Fleet(folder, ledger, redis.url, model, LEAN) as fleet:
        fleet.scheduler()
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def around(*transitions):
    return [f"{side}-{name}" for name in transitions for side in ("before", "after")]


def crashes(case, points, launch):
    """For each point, a trap. The process that recovers from one crash is the one that is set for the next."""
    markers = [case.folder / f"crashed-{point}" for point in points]
    settings = [f"{point}:{marker}" for point, marker in zip(points, markers, strict=True)]
    for marker in markers:
        marker.touch()
    role = launch(SEAMS_CRASH_AT=settings[0])
    for point, marker, following in zip(points, markers, [*settings[1:], ""], strict=True):

        def recover(point=point, marker=marker, following=following):
            with suppress(TimeoutError):
                until(lambda: not role.alive)
            assert marker.exists() and not role.alive, f"nothing crashed at {point}"
            role.environ["SEAMS_CRASH_AT"] = following
            return role.start()

        marker.unlink()
        yield point, recover


@scenario(each=[(*around("claim"), "job-started"), around("record_output", "finish_job")])
def test_a_job_starts_once_and_keeps_every_byte(fleet, case, points):
    for point, recover in crashes(case, points, case.worker):
        flushed = case.gate(point) if "record_output" in point else "true"
        job = case.job(f"{case.mark(point)}; seq 1 5000; {flushed}; seq 5001 10000; exit 3")
        worker = recover()
        case.open(point)
        ended = fleet.finish(job)
        assert (ended["exit_code"], ended["attempt"], fleet.output(job)) == (3, 1, PRINTED), point
        fleet.await_worker(worker)
        until(lambda worker=worker: not left_by(worker))
    assert case.marks == list(points)


@scenario
def test_a_job_is_adopted_by_a_worker_that_crashes_while_it_adopts(_, case):
    """With no scheduler, which might get to the takeover first."""
    with own_fleet(case, start=False) as fleet:
        fleet.api()
        worker = case.worker()
        job = case.job(f"{case.mark('began')}; seq 1 5000; {case.gate()}; seq 5001 10000")
        case.await_marks()
        worker.kill()
        for point in around("take_over", "adopt"):
            worker.environ["SEAMS_CRASH_AT"] = f"{point}:{case.folder / point}"
            worker.start()
            until(lambda: not worker.alive)
            assert (case.folder / point).exists()
        worker.start()
        case.open()
        assert (fleet.finish(job)["attempt"], fleet.output(job), case.marks) == (1, PRINTED, ["began"])


# The request's settings; the model's two calls with the first one's start; its result; the second one's start;
# its result; the model's answer.
STEPS = [f"commit_step#{number}" for number in range(1, 7)]
NEVER_RUN = {"after-commit_step#2": 0, "after-commit_step#4": 1}
UNKNOWN = NEVER_RUN | {"tool-ran": 0, "before-commit_step#3": 0, "before-commit_step#5": 1}


@scenario(
    each=[around("begin_turn", *STEPS[:2]), ["tool-ran", *around(*STEPS[2:4])], around(*STEPS[4:], "finish_turn")]
)
def test_a_turn_repeats_no_call_and_no_answer(fleet, case, points):
    for point, recover in crashes(case, points, case.worker):
        turn = case.ask([call("bash", command=f"{case.mark(f'{point} {each}')}; echo worked") for each in "01"], "Done")
        recover()
        assert fleet.finish(turn)["answer"] == "Done", point
        events = fleet.events(turn)
        assert [event["type"] for event in events] == [
            *("turn-started", "user-message", "request-configured", "assistant-message"),
            *("tool-started", "tool-result", "tool-started", "tool-result", "assistant-message", "turn-ended"),
        ], point
        for each, result in enumerate([events[5], events[7]]):
            assert result["data"]["text"].startswith("Outcome unknown" if UNKNOWN.get(point) == each else "worked")
            assert case.marks.count(f"{point} {each}") == (NEVER_RUN.get(point) != each), point
        asked_again = point in ("before-commit_step#2", "before-commit_step#6")
        assert len(fleet.model.requests(turn["text"])) == 2 + asked_again, point


@scenario(each=[around("start_job", "park_turn"), around("start_child", "create_follow_up")])
def test_a_call_that_is_keyed_in_the_ledger_has_its_effect_once(fleet, case, points):
    for point, recover in crashes(case, points, case.worker):
        fleet.model.script(prompt := f"<{case.name} {point}>", call("bash", command=case.mark(point)), "Marked")
        if "child" in point:
            replies = [call("subagent", prompt=prompt)]
        elif "follow_up" in point:
            replies = [call("schedule_create", prompt="Later", **{"in": "1d"})]
        else:
            replies = [
                call("bash", command=f"{case.mark(point)}; {case.gate(point)}", background=True),
                lambda request: call("job_output", job_id=re.search(r"run_\w+", request.tool_results[0])[0], wait=True),
            ]
        turn = case.ask(*replies, "Done")
        recover()
        case.open(point)
        assert fleet.finish(turn)["answer"] == "Done", point
        assert not any(event["data"]["is_error"] for event in fleet.events(turn, "tool-result")), point
        schedules = [each for each in fleet.everything("/schedules") if each["owner_id"] == turn["session_id"]]
        assert len(schedules) + case.marks.count(point) == 1, point


@scenario
def test_a_request_that_is_sent_again_under_its_key_creates_once(fleet, case):
    port, labels = free_port(), {"labels": case.labels}
    requests = {
        "submit_job": ("/jobs", {"command": "true"} | labels),
        "submit_turn": ("/turns", {"text": "Hello"} | labels),
        "create_schedule": ("/schedules", {"in": "1d", "job": {"command": "true"}}),
    }
    for point, recover in crashes(case, around(*requests), lambda **crash: fleet.api(case.name, port, **crash)):
        path, body = requests[point.partition("-")[2]]
        options = {"json": body | {"name": point}, "headers": {"Idempotency-Key": point}}
        fleet.await_api(port)
        with pytest.raises(httpx.TransportError):
            fleet.http.post(f"http://127.0.0.1:{port}/api/v1{path}", **options)
        recover()

        def made(point=point):
            return [
                each["id"]
                for each in fleet.everything("/runs") + fleet.everything("/schedules")
                if each["name"] == point
            ]

        assert len(made()) == point.startswith("after"), point
        assert [fleet.call("POST", path, **options)["id"]] == made(), point


@scenario
def test_an_occurrence_yields_one_run_and_a_deadline_one_ending(_, case):
    """On a ledger of its own, where no other process can fire first."""
    with own_fleet(case, start=False) as fleet:
        fleet.api()
        for point, recover in crashes(case, around("fire_due", "wake_due"), fleet.scheduler):
            job = {"command": "true", "start_timeout": 0.1}
            schedule = fleet.post("/schedules", **{"in": 0.1}, job=job)
            recover()
            [run] = until(lambda id=schedule["id"]: fleet.everything("/runs", schedule_id=id))
            assert (fleet.finish(run)["reason"], run["due_at"]) == ("timeout", schedule["next"][0]), point
        assert len(fleet.everything("/runs")) == 4
