"""Agents' turns, on two workers with separate homes, against a scripted model."""

import json
import re
import threading
from collections import Counter
from pathlib import Path

import psutil
import pytest
from httpx_sse import connect_sse
from support.model import ScriptedModel
from support.replies import Call, Failure, Reply, call, chunk, sse
from support.service import on_both_ledgers, service
from support.waiting import until

COMPOSITION = """
- {id: extras, plugin: PLUGIN}
- {id: llm-retry, config: {first_delay: 10ms, park_after: 200ms}}
- {id: model, config: {prices: {input: 1000, output: 2000}}}
- {id: small, plugin: llm-openai, config: {url: URL, model: small, context: 2000}}
- {id: careful, plugin: agent, config: {approve: [bash], tools: [bash, subagent, sleep]}}
- {id: hasty, plugin: agent, config: {approve: ["*"], approval_timeout: 300ms}}
- {id: frugal, plugin: agent, config: {budget: {steps: 3}}}
- {id: thrifty, plugin: agent, config: {budget: {spend: 0.03}}}
- {id: forgetful, plugin: agent, config: {provider: small, tools: [emit]}}
- {id: greeter, plugin: agent, config: {tools: [greet], prompt: Be kind., description: Greets people}}
"""


@on_both_ledgers
def fleet(request, tmp_path_factory):
    plugin = Path(__file__).parents[1] / "support" / "plugin.py"
    with ScriptedModel() as model:
        composition = COMPOSITION.replace("PLUGIN", json.dumps(str(plugin))).replace("URL", json.dumps(model.url))
        with service(request, tmp_path_factory.mktemp("turns"), model=model, composition=composition) as fleet:
            fleet.worker("one", "--turn-slots", 4, SEAMS_SECRET_DEPLOY="hunter2-hunter2")
            fleet.worker("two", "--turn-slots", 4)
            yield fleet


@pytest.fixture
def script(fleet, request):
    """Scripts the model for this test alone, and starts a turn whose message selects that script."""

    def start(*replies, **options):
        start.count += 1
        marker = f"<{request.node.originalname} {start.count}>"
        fleet.model.script(marker, *replies)
        return fleet.ask(marker, **options)

    start.count = 0
    return start


def requests(fleet, turn):
    return fleet.model.requests(turn["text"])


def results(fleet, turn):
    return [event["data"]["text"] for event in fleet.events(turn, "tool-result")]


def found(pattern, request):
    return re.findall(pattern, "\n".join(request.tool_results))[-1]


def approval_of(fleet, turn):
    return until(lambda: fleet.get("/approvals", run_id=turn["id"])["items"])[0]


def assert_each_call_has_one_result(fleet, turn):
    blocks = [block for event in fleet.events(turn, "assistant-message") for block in event["data"]["blocks"]]
    calls = Counter(block["id"] for block in blocks if block["type"] == "tool-call")
    assert calls == Counter(event["data"]["call_id"] for event in fleet.events(turn, "tool-result"))
    assert set(calls.values()) == {1}


def test_an_agent_reads_a_spill_and_schedules_a_follow_up_in_its_own_session(fleet, script):
    turn = script(
        call("bash", command="seq 1 1000000"),
        lambda request: call("spill_read", locator=found(r"spill://\w+", request), grep="^500000$"),
        call("schedule_create", prompt="Look again", **{"in": 0.2}),
        "Found it",
        "Looked again",
    )
    ended = fleet.finish(turn)
    assert (ended["answer"], ended["usage"]["input_tokens"], ended["usage"]["cost"]) == ("Found it", 40, 0.08)
    preview, line, _ = results(fleet, turn)
    assert len(preview.encode()) <= 16 * 1024
    assert ("\n1000000" in preview, "\n500000\n" in preview, line) == (True, False, "500000:500000\n")
    [later] = until(
        lambda: [each for each in fleet.everything("/runs", session_id=turn["session_id"]) if each["due_at"]]
    )
    assert fleet.finish(later)["answer"] == "Looked again"
    events = fleet.events(turn)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))


def test_a_second_message_continues_the_session_and_requests_keep_their_prefix(fleet, script):
    first = script(call("bash", command="echo kept > note"), "Noted", call("bash", command="cat note"), "Read")
    second = fleet.say(first, "Read it back")
    assert fleet.finish(second)["answer"] == "Read"
    assert results(fleet, first)[1] == "kept\n"
    *earlier, last = requests(fleet, first)
    for request in earlier:
        assert last.body["messages"][: len(request.body["messages"])] == request.body["messages"]
        assert last.body["tools"] == request.body["tools"]
    [configured] = fleet.events(first, "request-configured")
    assert (configured["data"]["system"], configured["data"]["model"]) == (last.system, "scripted")
    wanted = {
        "bash",
        "job_output",
        "job_list",
        "job_kill",
        "spill_read",
        "schedule_create",
        "sleep",
        "subagent",
        "edit",
    }
    assert wanted <= set(last.tool_names)
    assert "sql_query" not in last.tool_names


def test_a_named_agent_has_its_own_prompt_and_tools(fleet, script):
    turn = fleet.finish(script([call("greet", name="Ada"), call("bash", command="true")], "Done", agent="greeter"))
    assert results(fleet, turn) == ["Hello, Ada!", "There is no tool 'bash'. The tools are: greet."]
    assert requests(fleet, turn)[0].system == "Be kind."
    stray = fleet.reach(fleet.ask("Hello", agent="nobody"), "waiting", "no-worker")
    assert "no agent 'nobody'" in fleet.get(f"/runs/{stray['id']}/why")["workers"][0]["reasons"][0]


def test_the_projects_agents_file_is_read_but_not_through_a_link_out(fleet, script, tmp_path):
    for name in ("plain", "linked"):
        (tmp_path / name).mkdir()
    (tmp_path / "plain" / "AGENTS.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\n")
    (tmp_path / "linked" / "AGENTS.md").symlink_to(tmp_path / "plain" / "AGENTS.md")
    plain, linked = (fleet.finish(script("Fine", cwd=str(tmp_path / name))) for name in ("plain", "linked"))
    assert requests(fleet, plain)[0].system.endswith("\n\nUse tabs.")
    assert "Use tabs" not in requests(fleet, linked)[0].system
    assert "does not exist" in fleet.finish(script("Fine", cwd=str(tmp_path / "gone")))["error"]


def test_nothing_that_a_model_or_a_tool_returns_wedges_the_session(fleet, script):
    calls = [
        Call("job_list", "", id="same"),
        Call("bash", '{"command": "echo', id="same"),
        Call("bash", '{"command": "echo \\ud800"}', id=""),
        Call("bash", '{"command": ' + "[" * 5000 + "]" * 5000 + "}"),
        Call("bash", json.dumps({"command": "x" * 3_000_000})),
        Call("bash", "[]"),
        call("bash", comand="true"),
        call("explode"),
        call("abandon"),
        call("bash", command=r"printf 'a\0b'"),
        call("emit", text="\0", surrogate=True),
    ]
    turn = fleet.finish(script(Reply(["NUL \0 and \ud800", *calls], finish="stop"), "Survived \0"))
    assert turn["answer"] == "Survived \0"
    expected = ["There are none", "not valid JSON", "not valid JSON", "not valid JSON", "larger than", "JSON object"]
    expected += ["comand: unknown field", "It blew up", "was cancelled", "a\0b", "\0\ufffd"]
    assert all(words in text for words, text in zip(expected, results(fleet, turn), strict=True))
    assert_each_call_has_one_result(fleet, turn)


def test_no_call_of_an_answer_that_hit_the_length_limit_runs(fleet, script, tmp_path):
    cut = Reply([call("bash", command=f"touch {tmp_path}/ran"), Call("bash", '{"comm')], finish="length")
    assert fleet.finish(script(cut, "Sorry"))["state"] == "succeeded"
    assert not (tmp_path / "ran").exists()
    assert fleet.finish(script(Reply("Half an ans", finish="length")))["reason"] == "model"


def test_a_large_result_is_spilled_and_only_its_lineage_can_read_it(fleet, script):
    turn = fleet.finish(script(call("emit", text="0123456789", times=500_000), "Done"))
    assert len(requests(fleet, turn)[-1].raw) < 50_000
    [locator] = fleet.events(turn, "tool-result")[0]["data"]["locators"]
    assert len(fleet.http.get(f"/spills/{locator.removeprefix('spill://')}").content) == 5_000_000
    reading = (call("spill_read", locator=locator, bytes="10:13"), "Done")
    assert "no spill" in results(fleet, fleet.finish(script(*reading)))[0]
    assert results(fleet, fleet.finish(script(*reading, attach=[turn["id"]]))) == ["012"]


def test_a_secret_is_masked_before_the_model_sees_it(fleet, script):
    turn = fleet.finish(script(call("bash", command="echo $DEPLOY $A"), "Done", secrets=["DEPLOY"], env={"A": "b"}))
    assert results(fleet, turn) == ["*** b\n"]


def test_calls_that_are_safe_beside_others_run_at_once(fleet, script, tmp_path):
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    assert (
        results(fleet, fleet.finish(script([call("meet", mine=a, theirs=b), call("meet", mine=b, theirs=a)], "Met")))
        == ["met"] * 2
    )


def test_a_plugins_storage_is_shared_by_all_workers(fleet, script):
    assert [results(fleet, fleet.finish(script(call("count"), "Done"))) for _ in range(3)] == [["1"], ["2"], ["3"]]


def test_sleeping_turns_hold_no_slot_and_a_steering_message_wakes_one(fleet, script):
    sleepers = [script(call("sleep", seconds=600), "Awake") for _ in range(12)]
    for turn in sleepers:
        fleet.reach(turn, "waiting", "sleep")
    assert sum(worker["turns"] for worker in fleet.get("/workers")["items"]) == 0
    assert fleet.say(sleepers[0], "Wake up", mode="steer")["id"] == sleepers[0]["id"]
    assert fleet.finish(sleepers[0])["answer"] == "Awake"
    assert requests(fleet, sleepers[0])[-1].last == "Wake up"
    for turn in sleepers[1:]:
        assert fleet.post(f"/runs/{turn['id']}/cancel")["state"] == "cancelled"
    assert_each_call_has_one_result(fleet, sleepers[1])
    assert results(fleet, fleet.finish(script(call("sleep", seconds=0.2), "Up"))) == ["Slept for 0.2 seconds."]
    assert fleet.finish(script(call("sleep", seconds=600), timeout=0.5))["reason"] == "timeout"


def test_a_turn_waits_for_its_job_parked_and_is_not_told_twice(fleet, script, tmp_path):
    turn = script(
        call("bash", command=f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo passed", background=True),
        lambda request: call("job_output", job_id=found(r"run_\w+", request), wait=0.1),
        lambda request: call("job_output", job_id=found(r"run_\w+", request), wait=True),
        "All green",
    )
    until(lambda: len(requests(fleet, turn)) == 3)
    fleet.reach(turn, "waiting", "job")
    (tmp_path / "go").touch()
    assert fleet.finish(turn)["answer"] == "All green"
    assert "succeeded, exit code 0\n[stdout, 7 bytes]\npassed" in results(fleet, turn)[-1]
    assert len(fleet.events(turn, "user-message")) == 1


def test_a_job_that_ends_wakes_its_session_but_not_for_ever(fleet, script, tmp_path):
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            return "Started"
        return call(
            "bash", command=f"until [ -e {tmp_path}/{request.step // 2} ]; do sleep 0.01; done", background=True
        )

    first = script(reply)
    for number in range(11):
        until(lambda: len(fleet.events(first, "turn-ended")) > number)  # noqa: B023
        (tmp_path / str(number)).touch()
    [job] = fleet.everything("/runs", parent_id=fleet.events(first)[-1]["run_id"])
    fleet.finish(job)
    assert len(fleet.everything("/runs", session_id=first["session_id"])) == 11
    fleet.model.script(first["text"], "Caught up")
    fleet.finish(fleet.say(first, "What happened?"))
    assert job["id"] in fleet.events(first, "user-message")[-2]["data"]["text"]


def test_an_agent_kills_only_its_own_jobs(fleet, script):
    other = fleet.job("sleep 60")
    turn = script(
        call("bash", command="sleep 60", background=True),
        lambda request: [call("job_kill", job_id=id) for id in (found(r"run_\w+", request), other["id"])],
        "Done",
    )
    assert "did not start" in results(fleet, fleet.finish(turn))[-1]
    assert fleet.finish(fleet.everything("/runs", parent_id=turn["id"])[0])["state"] == "cancelled"
    assert fleet.post(f"/runs/{other['id']}/cancel")["cancelled_by"] == "admin"


def test_only_what_a_person_allowed_runs_and_the_decision_is_recorded(fleet, script, tmp_path):
    commands = [f"touch {tmp_path}/{name}" for name in ("allowed", "denied")]
    turn = script([call("bash", command=command) for command in commands], "Done", agent="careful")
    first = approval_of(fleet, turn)
    assert (first["tool"], first["arguments"], fleet.show(turn)["reason"]) == (
        "bash",
        {"command": commands[0]},
        "approval",
    )
    fleet.say(turn, "Hurry", mode="steer")
    assert (fleet.show(turn)["reason"], list(tmp_path.iterdir())) == ("approval", [])
    assert fleet.post(f"/approvals/{turn['id']}", decision="allow")["decided_by"] == "admin"
    assert fleet.http.post(f"/approvals/{first['id']}", json={"decision": "deny"}).status_code == 409
    fleet.post(f"/approvals/{approval_of(fleet, turn)['id']}", decision="deny", reason="Too risky")
    assert "Too risky" in results(fleet, fleet.finish(turn))[1]
    assert [path.name for path in tmp_path.iterdir()] == ["allowed"]
    assert [each["data"]["allowed"] for each in fleet.events(turn, "approval-decided")] == [True, False]
    assert requests(fleet, turn)[-1].last == "Hurry"


def test_an_approval_that_expires_denies(fleet, script):
    turn = fleet.finish(script(call("greet", name="Ada"), "Done", agent="hasty"))
    assert "nobody answered in time" in results(fleet, turn)[0]


def test_cancel_stops_the_tool_keeps_its_output_and_nothing_repeats(fleet, script, tmp_path):
    marks = tmp_path / "marks"
    commands = [f"echo a >> {marks}", f"echo so far; echo $$ >> {marks}; sleep 60", f"echo c >> {marks}"]
    turn = script([call("bash", command=command) for command in commands], "Next")
    until(lambda: marks.exists() and len(marks.read_text().split()) == 2)
    fleet.post(f"/runs/{turn['id']}/cancel")
    assert fleet.finish(turn)["state"] == "cancelled"
    assert not psutil.pid_exists(int(marks.read_text().split()[1]))
    assert len(requests(fleet, turn)) == 1
    assert fleet.finish(fleet.say(turn, "Go on"))["answer"] == "Next"
    assert ("so far" in results(fleet, turn)[1], "Not run" in results(fleet, turn)[2]) == (True, True)
    assert len(marks.read_text().split()) == 2
    assert_each_call_has_one_result(fleet, turn)


def test_a_cancel_just_as_a_tool_finishes_makes_no_further_request(fleet, script):
    post = f"{fleet.url}/api/v1/runs/$SEAMS_RUN_ID/cancel"
    code = "import sys, urllib.request as u; u.build_opener(u.ProxyHandler({})).open(u.Request(sys.argv[1], b'', {'Authorization': sys.argv[2]}))"  # noqa: E501
    turn = fleet.finish(script(call("bash", command=f'python3 -c "{code}" {post} "Bearer test-token"'), "Too late"))
    assert (turn["state"], len(requests(fleet, turn))) == ("cancelled", 1)


def test_the_modes_of_a_message_into_a_busy_session(fleet, script):
    release = threading.Event()
    turn = script(Reply("Half a thought", hang=release))
    until(lambda: requests(fleet, turn) and requests(fleet, turn)[0].hanging.is_set())
    fleet.model.script(turn["text"], lambda request: f"Read: {request.last}")
    assert (
        fleet.http.post(f"/sessions/{turn['session_id']}/messages", json={"text": "x", "mode": "reject"}).status_code
        == 409
    )
    queued = fleet.say(turn, "Later")
    assert (queued["state"], queued["reason"]) == ("waiting", "session-busy")
    urgent = fleet.say(turn, "Now", mode="interrupt")
    assert [fleet.finish(each)["answer"] for each in (turn, urgent, queued)] == [
        "Half a thought",
        "Read: Now",
        "Read: Later",
    ]
    assert [event["run_id"] for event in fleet.events(turn, "turn-ended")] == [turn["id"], urgent["id"], queued["id"]]
    until(requests(fleet, turn)[0].dropped.is_set)
    assert "Half a thought" not in requests(fleet, turn)[-1].raw


def test_a_turn_cannot_succeed_with_a_steering_message_unread(fleet, script):
    release = threading.Event()
    turn = script(Reply("First", hang=release), "Corrected")
    until(lambda: requests(fleet, turn))
    fleet.say(turn, "No, the other one", mode="steer")
    release.set()
    assert fleet.finish(turn)["answer"] == "Corrected"


def test_a_stream_shows_deltas_and_one_that_resumes_misses_no_event(fleet):
    release, session = threading.Event(), fleet.post("/sessions")
    fleet.model.script("<streamed>", Reply("Live words", hang=release))
    path, heard = f"/sessions/{session['id']}/events", ""
    with connect_sse(fleet.http, "GET", path) as source:
        turn, seen = fleet.post(f"/sessions/{session['id']}/messages", text="<streamed>"), []
        for event in source.iter_sse():
            if event.event != "delta":
                seen.append(int(event.id))
            elif (heard := heard + event.json()["text"]) == "Live words":
                break
    release.set()
    resume = {"headers": {"Last-Event-ID": str(max(seen, default=0))}, "params": {"run_id": turn["id"]}}
    with connect_sse(fleet.http, "GET", path, **resume) as source:
        seen += [int(event.id) for event in source.iter_sse() if event.event != "delta"]
    assert seen == [event["seq"] for event in fleet.events(turn)]


def test_subagents_run_side_by_side_and_count_towards_their_parent(fleet, script, tmp_path):
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    fleet.model.script("<left>", call("meet", mine=a, theirs=b), call("bash", command="touch left"), "Left")
    fleet.model.script("<right>", call("meet", mine=b, theirs=a), call("bash", command="touch right"), "Right")
    turn = script(
        [call("subagent", prompt="<left>"), call("subagent", prompt="<right>")], call("bash", command="ls"), "Both"
    )
    assert fleet.finish(turn)["usage"]["input_tokens"] == 90
    assert sorted(results(fleet, turn)) == ["Left", "Right", "left\nright\n"]
    assert len(fleet.events(turn, "user-message")) == 1
    assert "greeter: Greets people" in requests(fleet, turn)[0].raw


def test_subagents_end_at_a_depth_and_have_no_more_rights_than_their_parent(fleet, script):
    fleet.model.script(
        "<deeper>",
        lambda request: call("subagent", prompt="<deeper>") if "subagent" in request.tool_names else "Bottom",
        lambda request: request.last,
    )
    assert results(fleet, fleet.finish(script(call("subagent", prompt="<deeper>"), "Done"))) == ["Bottom"]
    assert sum(request.step == 0 and request.first == "<deeper>" for request in fleet.model.requests("<deeper>")) == 3
    fleet.model.script("<child>", call("bash", command="true"))
    parent = script(call("subagent", prompt="<child>", agent="default"), agent="careful")
    child = {"id": approval_of(fleet, parent)["run_id"]}
    assert fleet.model.requests("<child>")[-1].tool_names == ["bash", "sleep", "subagent"]
    assert fleet.reach(parent, "waiting")["reason"] == "child"
    fleet.post(f"/runs/{parent['id']}/cancel")
    assert (fleet.finish(child)["state"], fleet.get("/approvals")["items"]) == ("cancelled", [])


def test_budgets_end_a_turn_and_include_its_children(fleet, script):
    looping = fleet.finish(script(call("greet", name="Ada"), agent="frugal"))
    assert (looping["reason"], "3 steps" in looping["error"], len(requests(fleet, looping))) == ("budget", True, 3)
    fleet.model.script("<spender>", call("greet", name="Ada"))
    parent = fleet.finish(script(call("subagent", prompt="<spender>", agent="default"), "Done", agent="thrifty"))
    assert (parent["reason"], parent["usage"]["cost"]) == ("budget", 0.04)


def test_one_failing_call_is_not_repeated_for_ever(fleet, script, tmp_path):
    turn = fleet.finish(script(call("bash", command=f"echo x >> {tmp_path}/marks; false")))
    assert (turn["state"], "same failing call" in turn["error"]) == ("failed", True)
    assert (tmp_path / "marks").read_text() == "x\n" * 3


def test_an_answer_must_fit_its_schema_and_pass_its_check(fleet, script):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    shaped = fleet.finish(script("Seven", '{"n": "7"}', '```json\n{"n": 7}\n```', output_schema=schema))
    assert shaped["output"] == {"n": 7}
    assert "is not of type 'integer'" in requests(fleet, shaped)[-1].last
    checked = script("Done", call("bash", command="touch made"), "Really done", check="ls made")
    assert fleet.finish(checked)["answer"] == "Really done"
    stubborn = [fleet.finish(script("No", **options)) for options in ({"output_schema": schema}, {"check": "false"})]
    assert [(each["reason"], len(requests(fleet, each))) for each in stubborn] == [("output", 4), ("check", 4)]


def test_an_attached_job_is_shown_to_the_agent(fleet, script):
    job = fleet.finish(fleet.job("echo linker error >&2; exit 2"))
    turn = fleet.finish(script(call("job_output", job_id=job["id"]), "Seen", attach=[job["id"]]))
    assert "linker error" in requests(fleet, turn)[0].last
    assert "exit code 2" in results(fleet, turn)[0]


def test_a_model_that_fails_is_retried_parked_or_reported(fleet, script):
    failures = [Failure(429, "Slow down", {"retry-after": "1"}), sse(chunk(content="Doub")), Failure(500)]
    turn = script(lambda request: failures.pop(0) if failures else "Whole")
    fleet.reach(turn, "waiting", "retry")
    refused = fleet.finish(script(Failure(401, "Bad key")))
    assert (refused["reason"], "SEAMS_MODEL_KEY" in refused["error"]) == ("model", True)
    assert fleet.finish(turn)["answer"] == "Whole"


def test_a_long_history_is_compacted_without_parting_a_call_from_its_result(fleet):
    steps = iter(range(100))

    def reply(request):
        if not request.tool_names:
            return "<long> The summary"
        if (step := next(steps)) == 12:
            return "Done"
        return Reply(
            [call("emit", text=f"step{step} ", times=60), call("emit", text="b")], usage=(len(request.raw) // 3, 5)
        )

    fleet.model.respond("<long>", reply)
    turn = fleet.finish(fleet.ask("<long>", agent="forgetful"))
    assert (turn["answer"], len(results(fleet, turn))) == ("Done", 24)
    assert len(fleet.events(turn, "compacted")) >= 2
    for request in fleet.model.requests("<long>"):
        calls = [each["id"] for message in request.messages for each in message.get("tool_calls", [])]
        assert calls == [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
    assert ("The summary" in request.first, "step0 " in request.raw) == (True, False)


def test_an_overflow_compacts_and_retries_once(fleet):
    overflow = Failure(400, {"error": {"code": "context_length_exceeded", "message": "Too long"}})

    def reply(request):
        if not request.tool_names:
            return f"{re.search('<over.*?>', request.raw)[0]} The summary"
        if "The summary" in request.first:
            return overflow if "again" in request.first else "Fits now"
        return overflow if request.step else call("emit", text="word ", times=500)

    fleet.model.respond("<over", reply)
    once, again = fleet.finish(fleet.ask("<over once>")), fleet.finish(fleet.ask("<over again>"))
    assert (once["answer"], again["reason"], len(fleet.events(again, "compacted"))) == ("Fits now", "model", 1)


def test_sessions_are_searched_forked_rebuilt_and_deleted(fleet, script):
    turn = fleet.finish(script(call("bash", command="echo src/zebra_$((40+2)).py; seq 9999"), "Quokka found", "Forked"))
    session = turn["session_id"]

    def search(words):
        return [(hit["session_id"], hit["type"]) for hit in fleet.everything("/sessions/search", q=words)]

    assert search('ZEBRA "42') == [(session, "tool-result")]
    assert "Quokka found" in results(fleet, fleet.finish(script(call("session_search", query="quokka"), "Done")))[0]
    before = (fleet.get(f"/sessions/{session}"), search("quokka"))
    assert fleet.post("/sessions/rebuild")["sessions"] >= 2
    assert (fleet.get(f"/sessions/{session}"), sorted(search("quokka"))) == (before[0], sorted(before[1]))

    halfway = fleet.post(f"/sessions/{session}/fork", seq=fleet.events(turn, "assistant-message")[0]["seq"])
    continued = fleet.finish(fleet.say({"session_id": halfway["id"]}, "Go on"))
    assert (continued["answer"], results(fleet, continued)) == ("Quokka found", ["The session was forked. Not run."])

    whole = {"session_id": fleet.post(f"/sessions/{session}/fork")["id"]}
    [locator] = fleet.events(turn, "tool-result")[0]["data"]["locators"]
    fleet.call("DELETE", f"/sessions/{session}")
    assert fleet.http.get(f"/sessions/{session}").status_code == 404
    assert search("zebra 42") == [(whole["session_id"], "tool-result")]
    fleet.model.script(turn["text"], "", "", call("spill_read", locator=locator, lines="2:2"), "Read")
    assert results(fleet, fleet.finish(fleet.say(whole, "Read on")))[-1] == "1\n"
