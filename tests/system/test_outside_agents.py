"""Agents that speak the Agent Client Protocol, on a real worker. This one is small, and does what its prompt says."""

import json
from pathlib import Path

import psutil
import pytest
from support.model import ScriptedModel, call
from support.outside_agents import row
from support.service import service
from support.waiting import until

KEY = "sk-the-models-key"
PEM = 'BEGIN "KEY"\nbody-of-the-key\nEND'


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    with ScriptedModel() as model:
        rows = [
            row("small"),
            row(
                "confined",
                sandbox="workspace-write",
                env={"MINE": "yes"},
                files={".config/mine": "Seeded "},
                hosts=[model.url.split("/")[2]],
            ),
            row("signer", secrets=["PEM"]),
            row("impatient", park_after=0.1),
            row("stateless", "no-load"),
            row("forgetful", "forgetful"),
            row("missing", command="no-such-agent"),
            row("login", "login"),
            row("mute", "mute", start_timeout=1),
            row("modeless", mode="bold"),
            row("idle", idle_timeout=0.3),
            row("frugal", budget={"steps": 2}),
            {"id": "thrifty", "plugin": "agent", "config": {"budget": {"tokens": 1000}}},
            {"id": "careful", "plugin": "agent", "config": {"approve": ["bash"]}},
        ]
        folder, options = tmp_path_factory.mktemp("fleet"), {"SEAMS_SECRET_KEY": KEY, "SEAMS_SECRET_OTHER": "another"}
        options["SEAMS_SECRET_PEM"] = PEM
        with service(request, folder, model=model, composition=json.dumps(rows), **options) as fleet:
            fleet.worker()
            yield fleet


def approval_of(fleet, run):
    return until(lambda: fleet.get("/approvals", run_id=run["id"])["items"] or fleet.show(run)["error"])[0]


def decide(fleet, run, decision="allow", **more):
    return fleet.post(f"/approvals/{approval_of(fleet, run)['id']}", decision=decision, **more)


def data(fleet, run, type):
    return [event["data"] for event in fleet.events(run, type)]


def notes(fleet, run):
    return [each["text"] for each in data(fleet, run, "user-message") if each["source"] == "context"]


def processes(fleet):
    below = fleet.roles[-1].home / "workspaces"
    return [each for each in psutil.process_iter(["cwd"]) if Path(each.info["cwd"] or "/").is_relative_to(below)]


def test_what_it_does_becomes_ordinary_events_and_an_edit_waits_for_approval(fleet):
    script = "do think Hm; say Looking; plan Edit it; write a.txt; write b.txt; run seq 9999; spend 0.5; say Edited"
    run = fleet.ask(script, agent="small", check="test -f a.txt")
    allowed = decide(fleet, run)
    diff = "--- a.txt\n+++ a.txt\n@@ -1 +1 @@\n-old\n+new"
    assert (allowed["tool"], allowed["arguments"]) == (
        "edit",
        {"title": "Write a.txt", "input": {"path": "a.txt"}, "content": diff},
    )
    assert decide(fleet, run, "deny")["arguments"]["title"] == "Write b.txt"
    ended = fleet.finish(run)
    assert (ended["state"], ended["answer"]) == ("succeeded", "Edited")
    assert ended["usage"] == {"input_tokens": 10, "output_tokens": 5, "cached_tokens": 0, "cost": 0.5}
    first = data(fleet, run, "assistant-message")[0]["blocks"]
    assert [each.get("text") or each["name"] for each in first] == ["Hm", "Looking", "plan"]
    plan, edited, denied, long = data(fleet, run, "tool-result")
    assert (plan["text"], edited["text"]) == ("[x] Edit it", diff)
    assert denied["text"].startswith("Denied") and long["locators"]
    of_edit = [event["type"] for event in fleet.events(run) if event["data"].get("call_id") == edited["call_id"]]
    assert of_edit == ["approval-requested", "approval-decided", "tool-started", "tool-result"]
    changes = fleet.http.get(f"/runs/{run['id']}/diff").text
    assert "a.txt" in changes and "b.txt" not in changes and changes.count("+++") == 1
    assert not processes(fleet)

    later = fleet.finish(fleet.say(run, "do spend 0.75; recall"))
    assert json.loads(later["answer"]) == [script, "do spend 0.75; recall"]
    assert later["usage"]["cost"] == 0.25
    assert notes(fleet, run) == ["The agent goes on from its own state, with session/load."]


@pytest.mark.parametrize(
    ("agent", "why"),
    [("stateless", "offers no session/load"), ("forgetful", "could not load"), ("small", "could not load")],
)
def test_one_that_does_not_load_its_session_gets_the_transcript(fleet, agent, why):
    spoil = "run echo crash | tee ~/*" if agent == "small" else ""
    first = fleet.finish(fleet.ask(f"do {spoil}; say The word is heron", agent=agent))
    [prompt] = json.loads(fleet.finish(fleet.say(first, "do recall"))["answer"])
    assert "Agent: The word is heron" in prompt and prompt.endswith("do recall")
    assert why in notes(fleet, first)[0]


def test_it_has_only_what_its_row_names_and_its_home_keeps_no_credential(fleet):
    stores = 'echo "key=$KEY" >~/settings && echo token >~/auth.json && touch /usr/nothing'
    script = f"do run {stores}; run curl -s {fleet.model.url}; run curl -s {fleet.url}/healthz"
    options = {"agent": "confined", "env": {"THEIRS": "x"}, "secrets": ["OTHER"]}
    run = fleet.finish(fleet.ask(f"{script}; env MINE; env THEIRS; env OTHER; env KEY", **options))
    assert run["answer"] == "yesunsetunset***", run
    stored, listed, unlisted = (each["text"] for each in data(fleet, run, "tool-result"))
    assert "Read-only file system" in stored and "Not found" in listed and "hosts" in unlisted
    assert not list(fleet.roles[-1].home.glob("workspaces/.*home*"))
    fleet.finish(fleet.say(run, "do run cat ~/.config/mine ~/settings ~/auth.json"))
    kept = data(fleet, run, "tool-result")[-1]["text"]
    assert kept.startswith(f"Seeded key={'*' * len(KEY)}\n") and "No such file" in kept
    assert KEY not in json.dumps(fleet.events(run))


def test_it_works_in_a_folder_that_holds_the_service_s_home_which_stays_hidden(fleet):
    home = fleet.roles[-1].home
    (home / "private").write_text("unseen")
    run = fleet.finish(fleet.ask(f"do run cat {home}/private; say Up", agent="confined", cwd=str(home.parent)))
    assert run["answer"] == "Up", run
    assert "No such file" in data(fleet, run, "tool-result")[0]["text"]


def test_people_are_told_of_a_refused_host_for_as_long_as_it_says_nothing(fleet, tmp_path):
    script = f"do call {fleet.model.url}; await go; say Up; await never"
    run = fleet.ask(script, agent="small", sandbox="workspace-write", cwd=str(tmp_path))
    cause = until(lambda: fleet.show(run)["model_trouble"])["cause"]
    assert f"{fleet.model.url.split('/')[2]} is refused by the option `hosts`" in cause
    (tmp_path / "go").touch()
    until(lambda: not fleet.show(run)["model_trouble"])
    (tmp_path / "never").touch()
    assert fleet.finish(run)["answer"] == "Up"


def test_it_is_not_started_where_it_is_left_none_of_its_hosts(fleet):
    fleet.model.script("Offline", call("subagent", prompt="do say Up", agent="confined"), lambda request: request.last)
    parent, alone = fleet.ask("Offline", sandbox="workspace-write"), fleet.ask("do say Up", agent="confined", hosts=[])
    assert "add them to the parent's `hosts`" in fleet.finish(parent)["answer"]
    assert fleet.finish(alone)["reason"] == "denied" and fleet.model.url.split("/")[2] in fleet.show(alone)["error"]


def test_a_secret_is_not_kept_as_json_spells_it(fleet):
    run = fleet.finish(fleet.ask("do note PEM", agent="signer"))
    fleet.finish(fleet.say(run, "do run cat ~/notes.json"))
    kept = data(fleet, run, "tool-result")[-1]["text"]
    assert "body-of-the-key" not in kept and set(json.loads(kept)[0]) == {"*"}


def test_a_call_of_no_kind_is_named_by_its_first_title(fleet):
    run = fleet.finish(fleet.ask("do use todowrite", agent="small"))
    assert [each["tool"] for each in data(fleet, run, "tool-result")] == ["todowrite"]


def test_each_request_is_shown_as_it_was_made_though_all_share_an_id(fleet):
    run = fleet.ask("do triplets", agent="small")
    shown = [decide(fleet, run, each)["arguments"]["title"] for each in ("deny", "deny", "allow")]
    assert shown == ["first", "second", "third"]
    assert fleet.finish(run)["state"] == "succeeded"
    assert [each["text"] for each in data(fleet, run, "tool-result")] == ["It ran, and failed"]


@pytest.mark.parametrize("ending", ["say Very well", "stop cancelled"])
def test_the_reason_for_a_denial_is_its_next_prompt(fleet, ending):
    run = fleet.ask(f"do write a.txt; {ending}; later; recall", agent="small")
    decide(fleet, run, "deny", reason="Use b.txt")
    _, told = json.loads(fleet.finish(run)["answer"])
    assert told == "Your call `Write a.txt` was denied, for this reason: Use b.txt"


def test_a_long_wait_ends_its_process_and_the_approval_serves_that_call_alone(fleet):
    run = fleet.ask("do write a.txt; later; write a.txt; write a.txt; say Done", agent="impatient")
    fleet.reach(run, "waiting", "approval")
    assert not processes(fleet)
    first = decide(fleet, run)
    assert approval_of(fleet, run)["id"] != first["id"]
    fleet.reach(run, "waiting", "approval")
    assert (fleet.roles[-1].home / "workspaces" / run["session_id"] / "a.txt").read_text() == "new\n"
    fleet.post(f"/runs/{run['id']}/cancel")
    assert fleet.finish(run)["state"] == "cancelled"
    calls = [each["call_id"] for each in data(fleet, run, "approval-requested")]
    assert [each["call_id"] for each in data(fleet, run, "tool-started")] == calls[:1]
    assert [each["call_id"] for each in data(fleet, run, "tool-result")] == calls


def test_a_call_that_comes_back_changed_is_asked_about_again(fleet):
    run = fleet.ask("do write a.txt; later; write b.txt", agent="impatient")
    fleet.reach(run, "waiting", "approval")
    decide(fleet, run)
    assert approval_of(fleet, run)["arguments"]["title"] == "Write b.txt"
    assert "did not make this very call again" in data(fleet, run, "tool-result")[0]["text"]
    fleet.post(f"/runs/{run['id']}/cancel")
    assert fleet.finish(run)["state"] == "cancelled"
    assert not data(fleet, run, "tool-started")


def test_steering_is_read_next_and_a_cancel_leaves_overlapping_calls_unknown(fleet, tmp_path):
    run = fleet.ask(f"do begin one; await {tmp_path}/go; end one; say First", agent="small")
    until(lambda: fleet.events(run, "tool-started"))
    fleet.say(run, "do begin two; say And; begin three; say Half; await never", mode="steer")
    (tmp_path / "go").touch()
    until(lambda: len(fleet.events(run, "tool-started")) == 3)
    fleet.post(f"/runs/{run['id']}/cancel")
    assert fleet.finish(run)["state"] == "cancelled"
    [answer] = [event for event in fleet.events(run, "assistant-message") if event["data"]["finish"] == "stop"]
    assert fleet.events(run, "user-message")[-1]["seq"] == answer["seq"] + 1
    assert [each["text"][:15] for each in data(fleet, run, "tool-result")] == ["one is done", *["Outcome unknown"] * 2]
    assert data(fleet, run, "assistant-interrupted") == [{"text": "Half"}]
    assert not processes(fleet)


def test_failures_name_their_cause_with_the_end_of_stderr(fleet):
    expected = {
        ("missing", ""): ("error", "is missing", "no-such-agent: not found"),
        ("login", ""): ("error", "needs a login", "The agent is up."),
        ("mute", ""): ("error", "start_timeout of 1s", "stderr"),
        ("small", "begin one; crash"): ("error", "the code 3", "Out of cheese with ***"),
        ("small", "junk"): ("error", "'Update available!'", "The agent is up."),
        ("small", "pester 300"): ("error", "more than 256 requests for permission", "The agent is up."),
        ("idle", "await never"): ("error", "idle_timeout", "The agent is up."),
        ("modeless", ""): ("error", "has no mode 'bold'. Its modes are: careful", ""),
        ("small", "stop refusal"): ("model", "refused", ""),
        ("frugal", "run true; run true; await never"): ("budget", "2 steps", ""),
    }
    runs = [fleet.ask(f"do {script}", agent=agent) for agent, script in expected]
    for run, (reason, cause, end) in zip(map(fleet.finish, runs), expected.values(), strict=True):
        assert (run["state"], run["reason"]) == ("failed", reason), run
        assert cause in run["error"] and end in run["error"] and len(run["error"]) < 2500, run["error"]
    assert not processes(fleet)


def test_it_is_never_allowed_for_good_and_a_request_that_it_takes_back_is_withdrawn(fleet, tmp_path):
    run = fleet.ask(f"do insist a.txt; waver {tmp_path}/doubt; await {tmp_path}/go; say Done", agent="small")
    assert approval_of(fleet, run)["id"] in fleet.get(f"/runs/{run['id']}/why")["summary"]
    assert "no way to allow this call alone" in data(fleet, run, "tool-result")[0]["text"]
    (tmp_path / "doubt").touch()
    until(lambda: not fleet.get("/approvals", run_id=run["id"])["items"])
    (tmp_path / "go").touch()
    assert fleet.finish(run)["answer"] == "Done"
    assert len(data(fleet, run, "approval-requested")) == 1


def test_one_that_stops_at_a_denial_fails_as_denied(fleet):
    run = fleet.ask("do write a.txt; stop cancelled", agent="small")
    decide(fleet, run, "deny")
    assert fleet.finish(run)["reason"] == "denied"


def test_it_takes_a_workflows_step_with_a_schema(fleet):
    step = {"ask": "do say 7; plan Count", "agent": "small", "output_schema": {"type": "integer"}}
    run = fleet.finish(fleet.post("/workflows", name="count", steps={"count": step}))
    assert [each["output"] for each in fleet.get("/runs", parent_id=run["id"])["items"]] == [7]


@pytest.mark.parametrize(
    ("parent", "told"), [("default", "Helped"), ("thrifty", "cannot be enforced"), ("careful", "needs no approval")]
)
def test_it_is_a_subagent_only_where_it_gains_no_right(fleet, parent, told):
    fleet.model.script(parent, call("subagent", prompt="do say Helped", agent="small"), lambda request: request.last)
    assert told in fleet.finish(fleet.ask(parent, agent=parent))["answer"]


def test_a_turn_whose_worker_is_lost_loads_its_session_and_reuses_no_approval(fleet):
    run = fleet.ask("do write a.txt; begin one; await never; later; recall; write a.txt", agent="small")
    first = decide(fleet, run)
    until(lambda: len(fleet.events(run, "tool-started")) == 2)
    worker = fleet.roles[-1]
    worker.kill()
    fleet.await_worker(worker.start())
    assert decide(fleet, run)["id"] != first["id"]
    assert fleet.finish(run)["state"] == "succeeded"
    assert "session/load" in notes(fleet, run)[0]
    before, told = json.loads(data(fleet, run, "assistant-message")[2]["blocks"][0]["text"])
    assert before.startswith("do write") and "Outcome unknown" in told
