"""Agents with shells, sandboxes, hooks, skills and other plugins of their own, on one worker."""

import json
import re
import shlex
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.model import ScriptedModel
from support.replies import call
from support.servers import program
from support.service import service
from support.waiting import until
from support.worlds import Sshd, container_image

DOCS = Path(__file__).parents[2] / "docs"
SUPPORT = Path(__file__).parents[1] / "support"
OWN_KEY = "sk-written-in-a-row"

CLAUDE_HOOK = r"""
import json, os, sys
said = json.load(sys.stdin)
event, given = said["hook_event_name"], said.get("tool_input", {})
def specific(**fields):
    print(json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}}))
if event == "SessionStart":
    print("Started in", os.environ["CLAUDE_PROJECT_DIR"] == said["cwd"])
elif event == "UserPromptSubmit" and "password" in said["prompt"]:
    print(json.dumps({"decision": "block", "reason": "No passwords"}))
elif event == "PreToolUse" and "rm " in given.get("command", ""):
    print("No removing", file=sys.stderr)
    sys.exit(2)
elif event == "PreToolUse" and given.get("command") == "echo old":
    specific(permissionDecision="allow", updatedInput={"command": "echo new", "description": "x", "timeout": 5000})
elif event == "PreToolUse" and given.get("command") == "echo push":
    specific(permissionDecision="ask", permissionDecisionReason="Pushing")
elif event == "PreToolUse" and given.get("command") == "echo halt":
    print(json.dumps({"continue": False, "stopReason": "Enough"}))
elif event == "PostToolUse":
    specific(additionalContext=f"Formatted {os.path.isabs(given['file_path'])} {given['content']}")
elif event == "Stop" and said["last_assistant_message"] == "Lazy":
    print(json.dumps({"decision": "block", "reason": f"Go on {said['stop_hook_active']}"}))
"""

CODEX_CONFIG = """
model = "any"
[[hooks.PreToolUse]]
matcher = "^apply_patch$"
[[hooks.PreToolUse.hooks]]
type = "command"
command = "if grep -q 'Add File: .env'; then echo Protected >&2; exit 2; fi"
"""


def agent(id, *plugins, isolate=(), **config):
    return {"id": id, "plugin": "agent", "isolate": list(isolate), "config": config | {"plugins": list(plugins)}}


def write_cookbook(folder):
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", (DOCS / "cookbook.md").read_text(), re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return folder / "seams.yml"


def write_hooks(folder):
    (folder / "hook.py").write_text(CLAUDE_HOOK)
    script = [{"type": "command", "command": shlex.join([sys.executable, "-S", f"{folder}/hook.py"])}]
    hooks = {event: [{"hooks": script}] for event in ("SessionStart", "UserPromptSubmit", "Stop", "Notification")}
    never = {"type": "command", "command": "exit 2", "if": "Bash(git push *)"}
    hooks["PreToolUse"] = [{"matcher": "Bash", "hooks": [*script, never, {"type": "command", "command": "exit 1"}]}]
    hooks["PostToolUse"] = [{"matcher": "Edit|Write", "hooks": script}]
    halt = [{"type": "command", "command": """echo '{"continue": false, "stopReason": "Enough"}'"""}]
    hooks["PreToolUse"].append({"matcher": "Grep", "hooks": halt})
    hooks["PostToolUse"].append({"matcher": "Glob", "hooks": halt})
    text = json.dumps({"permissions": {}, "hooks": hooks}, indent=1)
    (folder / "settings.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (folder / "config.toml").write_text(CODEX_CONFIG)
    escaping = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "touch ../out || echo Confined"}]}]}
    (folder / "confined.json").write_text(json.dumps({"hooks": escaping}))
    failing = {"Stop": [{"hooks": [{"type": "command", "command": f"exit 1 # {OWN_KEY}"}]}]}
    (folder / "failing.json").write_text(json.dumps({"hooks": failing}))
    (folder / "broken.json").write_text('{"hooks": {"Stop": [{"hooks": [}]}}')


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("plugins"), tmp_path_factory.mktemp("files")
    write_hooks(files)
    (files / "skills" / "release").mkdir(parents=True)
    (files / "skills" / "release" / "SKILL.md").write_bytes(
        b"\xef\xbb\xbf---\r\ndescription: Cut a release\r\n---\r\nTag it."
    )
    (files / "skills" / "release" / "steps.txt").write_text("One, two")
    with closing(sqlite3.connect(files / "notes.db")) as database:
        database.execute("CREATE TABLE notes (text)")

    def row(plugin, **config):
        return {"id": plugin, "plugin": plugin, "config": config}

    with ScriptedModel() as model:
        own_model = row("llm-openai", name="own", url=model.url, model="private", key=OWN_KEY)
        free_model = row("llm-openai", name="free", url=model.url, model="free", prices={"input": 0, "output": 0})
        rows = [
            agent("claude", row("hooks-claude", file=str(files / "settings.json"))),
            agent("codex", row("hooks-codex", file=str(files / "config.toml"))),
            agent("confined", row("hooks-codex", file=str(files / "confined.json")), sandbox="workspace-write"),
            agent("miswired", row("hooks-claude", file=str(files / "broken.json"))),
            agent("skilled", row("skills-folder", path=str(files / "skills"))),
            agent("analyst", row("database-sqlite", path=str(files / "notes.db")), approve=["sql_*"]),
            agent(
                "linked",
                row("mcp", name="own", command=sys.executable, args=[str(SUPPORT / "mcp_server.py")]),
                approve=["mcp__*"],
            ),
            agent(
                "apart", *map(row, ("shell", "bash-local", "llm")), own_model, isolate=["shell", "llm"], provider="own"
            ),
            agent("talkative", row("hooks-claude", file=str(files / "failing.json"))),
            agent("thrifty", budget={"spend": 2}),
            agent("free", free_model, provider="free", budget={"spend": 3}),
            agent("wary", approve=["bash"]),
            agent("offline", row("shell"), row("bash-local"), isolate=["shell"], network=False),
            agent("bare", row("shell"), row("bash-local"), isolate=["shell"], sandbox="workspace-write"),
        ]
        with service(request, folder, model=model, composition=json.dumps(rows)) as fleet:
            fleet.model = model
            fleet.patch = write_cookbook(files / "cookbook")
            fleet.worker("one", "--patch", fleet.patch)
            yield fleet


@pytest.fixture
def talk(fleet, request):
    """Runs a turn with scripted replies, deciding its approvals in order, and gives the run and its tools' results."""

    def run(*replies, decisions=(), text="", **options):
        marker = f"<{request.node.name} {len(fleet.model.requests())}>"
        fleet.model.script(marker, *replies, "Done")
        turn, asked = fleet.ask(marker + text, **options), []
        for decision in decisions:
            asked += until(lambda: fleet.get("/approvals", run_id=turn["id"])["items"])
            fleet.post(f"/approvals/{asked[-1]['id']}", decision=decision)
        turn = fleet.finish(turn) | {"asked": asked, "requests": fleet.model.requests(marker)}
        return turn, [event["data"]["text"] for event in fleet.events(turn, "tool-result")]

    return run


def bash(command, **more):
    return call("bash", command=command, **more)


def test_the_cookbooks_plugins_work_as_typed(talk):
    calls = [call("greet", name="Ada"), bash("git push --force"), bash("nice"), call("who_is_on_call")]
    turn, results = talk(calls, agent="researcher")
    assert results == ["Hello, Ada!", "Denied: force pushes are not allowed", "19\n", "ops@example.com"]
    assert turn["requests"][0].system.endswith("You work for research.")


def test_agents_on_one_worker_differ_in_tools_by_scope_and_in_shell_and_model_by_isolation(talk):
    (plain, [shared]), (apart, [own]) = talk(bash("nice")), talk(bash("nice"), agent="apart")
    assert (shared, own != shared) == ("19\n", True)
    assert [turn["requests"][0].body["model"] for turn in (plain, apart)] == ["scripted", "private"]
    assert not {"skill", "sql_query", "mcp__own__pid"} & set(plain["requests"][0].tool_names)


def test_a_skill_is_listed_and_loaded_on_demand(talk):
    calls = [call("skill", name="release", file=file) for file in (None, "steps.txt", "../../notes.db")]
    turn, results = talk(*calls, agent="skilled")
    assert ("- release: Cut a release" in turn["requests"][0].system, "Tag it" in turn["requests"][0].raw) == (
        True,
        False,
    )
    assert (results[0].startswith("Tag it."), results[1], "has no file" in results[2]) == (True, "One, two", True)


def test_database_and_mcp_tools_pass_the_same_approvals_and_spill(talk):
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000) SELECT i FROM n"
    _, [table] = talk(call("sql_query", sql=many, max_rows=20000), decisions=["allow"], agent="analyst")
    assert ("spill://" in table, "| 20000 |" in table) == (True, True)
    _, results = talk(call("mcp__own__pid"), call("mcp__own__die"), decisions=["allow", "deny"], agent="linked")
    assert (results[0].isdecimal(), results[1].startswith("Denied")) == (True, True)


def test_a_claude_code_hooks_file_works_unchanged(talk):
    calls = [
        bash("rm -r x"),
        bash("echo old"),
        bash("true && git push"),
        bash("echo push"),
        call("write", path="a", content="hi"),
    ]
    turn, results = talk(*calls, decisions=["allow"], agent="claude")
    assert turn["requests"][0].last == "Started in True"
    assert results[:4] == ["Denied: No removing", "new\n", "Denied: a hook blocked it", "push\n"]
    assert (turn["asked"][0]["prompt"], results[4].endswith("Formatted True hi")) == ("Pushing", True)


def test_hooks_can_refuse_a_message_or_end_a_turn_but_not_loop_for_ever(fleet, talk):
    refused, _ = talk(text=" my password", agent="claude")
    assert (refused["reason"], "No passwords" in refused["error"], fleet.events(refused)) == ("denied", True, [])
    halted, results = talk([bash("echo halt"), bash("echo more")], agent="claude")
    assert (halted["reason"], "Enough" in halted["error"], "Not run" in results[1]) == ("denied", True, True)
    lazy, _ = talk(*["Lazy"] * 9, agent="claude")
    assert (lazy["state"], [each.last for each in lazy["requests"][1:]]) == (
        "succeeded",
        ["Go on False"] + ["Go on True"] * 2,
    )


def test_a_hook_ends_a_turn_whose_other_calls_would_start_or_park(fleet, talk):
    fleet.model.script("<halted child>", "Seen")
    child = call("subagent", prompt="<halted child>")
    before, results = talk([child, call("grep", pattern="x")], agent="claude")
    assert (before["reason"], results) == ("denied", ["Denied: Enough", "The turn ended. Not run."])
    assert not fleet.everything("/runs", parent_id=before["id"])
    after, _ = talk([child, call("glob", pattern="*")], agent="claude")
    assert (after["reason"], "Enough" in after["error"], len(after["requests"])) == ("denied", True, 1)
    assert fleet.finish(fleet.say(after, "Go on"))["answer"] == "Done"


def test_neither_a_terminal_nor_a_subagent_gets_around_a_hook_or_an_approval(talk):
    typed = [call("terminal_open", command="rm -r x"), call("terminal_send", terminal_id="any", text="rm -r x")]
    _, results = talk([*typed, call("subagent", prompt="Remove x", agent="default")], agent="claude")
    assert (results[:2], "not bound by your policies" in results[2]) == (["Denied: No removing"] * 2, True)
    _, results = talk(typed, decisions=["deny", "deny"], agent="wary")
    assert [result.startswith("Denied") for result in results] == [True, True]


def test_a_subagent_does_not_gain_the_network_where_its_parent_could_only_ask_for_it(fleet, talk):
    program("bwrap")
    fleet.model.script("<offline child>", "Seen")
    talk(call("subagent", prompt="<offline child>", agent="default"), agent="offline")
    [child] = [each for each in fleet.model.requests("<offline child>") if each.first == "<offline child>"]
    assert "Your commands have no network." in child.system


def test_a_confined_command_cannot_read_a_patch_file(fleet):
    program("bwrap")
    job = fleet.finish(fleet.job("cat greet.py seams.yml", cwd=str(fleet.patch.parent), sandbox="read-only"))
    assert ("Hello" in job["stdout"]["preview"], "researcher" in job["stdout"]["preview"]) == (True, False)


def test_a_codex_hook_sees_a_write_as_a_patch(talk):
    _, results = talk(call("write", path=".env", content="x"), call("write", path="fine", content="x"), agent="codex")
    assert [result == "Denied: Protected" for result in results] == [True, False]


def test_a_bad_hooks_file_is_named_and_its_agent_takes_no_work_without_it(fleet):
    [row] = [each for each in fleet.get("/workers")["items"][0]["plugins"] if each["id"] == "miswired"]
    assert re.search(r"broken\.json.*line 1", row["children"][0]["reason"])
    turn = fleet.reach(fleet.ask("Hello", agent="miswired"), "waiting", "no-worker")
    assert "broken.json" in fleet.get(f"/runs/{turn['id']}/why")["workers"][0]["reasons"][0]
    [stopped] = [each for each in fleet.get("/workers")["items"][0]["agents"] if each["unavailable"]]
    assert (stopped["name"], "broken.json" in stopped["unavailable"]) == ("miswired", True)


def test_a_models_key_in_a_row_is_masked_in_output_and_in_the_log(fleet, talk):
    job = fleet.finish(fleet.job(f"echo {OWN_KEY}"))
    _, results = talk(bash(f"echo {OWN_KEY}"), agent="talkative")
    assert (job["stdout"]["preview"], results) == ("***\n", ["***\n"])
    assert ("`exit 1 # ***`" in fleet.logs(), OWN_KEY in fleet.logs()) == (True, False)


def test_a_model_without_prices_is_not_asked_under_a_cap_on_spending(fleet, talk):
    fleet.http.put("/limits/money", json={"spend": 1}).raise_for_status()
    fleet.http.put("/limits/tokens", json={"tokens": 1000}).raise_for_status()
    for options, cap in [({"agent": "thrifty"}, "budget of $2"), ({"limits": ["money"]}, "limit money")]:
        turn, _ = talk(**options)
        assert (turn["reason"], cap in turn["error"], "`prices`" in turn["error"]) == ("model", True, True)
        assert not turn["requests"]
    assert talk(limits=["tokens"])[0]["state"] == "succeeded"
    _, [result] = talk(call("subagent", prompt="Spend", agent="default"), agent="free")
    assert "budget of $3" in result


def test_a_confined_agent_its_jobs_and_its_hooks_stay_inside_until_a_person_allows_more(fleet, talk):
    program("bwrap")
    secret = fleet.roles[-1].home / "volume"
    turn, results = talk(
        bash(f"cat {secret}"),
        bash(f"touch made; cat {secret}", background=True),
        lambda request: call("job_output", job_id=re.search(r"run_\w+", request.last)[0], wait=True),
        bash(f"cat {secret}", escalate="full-access", justification="I need it"),
        bash(f"ls; cat {secret}"),
        decisions=["allow"],
        agent="confined",
    )
    assert "I need it" in turn["asked"][0]["prompt"]
    assert [secret.read_text() in result for result in results] == [False, False, False, True, False]
    assert results[4].startswith("made\n")
    assert not list(fleet.roles[-1].home.glob("workspaces/out"))


def test_where_no_sandbox_works_each_command_needs_approval_and_a_need_is_never_weakened(fleet, talk):
    turn, results = talk(bash("echo one"), bash("echo two"), decisions=["allow", "deny"], agent="bare")
    assert (results[0], results[1].startswith("Denied"), "No sandbox" in turn["asked"][0]["prompt"]) == (
        "one\n",
        True,
        True,
    )
    _, [result] = talk(call("write", path="Makefile", content=""), decisions=["deny"], agent="bare")
    assert result.startswith("Denied")
    assert "escalate" not in turn["requests"][0].raw
    fleet.reach(fleet.ask("Hello", agent="bare", sandbox="read-only"), "waiting", "no-worker")


def test_where_no_sandbox_works_each_run_of_the_check_needs_approval(talk, tmp_path):
    check = f"echo ran >> {tmp_path}/log; false"
    turn, _ = talk("First", decisions=["allow", "deny"], agent="bare", check=check)
    assert [(each["tool"], each["arguments"]) for each in turn["asked"]] == [("check", {"command": check})] * 2
    assert (turn["reason"], turn["answer"], (tmp_path / "log").read_text()) == ("denied", "Done", "ran\n")


def test_one_session_gives_the_same_results_on_every_bash(request, tmp_path):
    program("bwrap")
    replies = [
        bash("mkdir sub && echo kept > sub/note && seq 1 3"),
        bash("cat note; echo $GIVEN; exit 3", workdir="sub"),
        bash("seq 1 50000"),
        lambda request: call("spill_read", locator=re.search(r"spill://\w+", request.last)[0], lines="25000:25001"),
        bash("cat sub/note", background=True),
        lambda request: call("job_output", job_id=re.search(r"run_\w+", request.raw)[0], wait=True),
        "Done",
    ]
    with Sshd() as sshd, container_image() as image, ScriptedModel() as model:
        shells = ["bash-local", "bash-sandbox", "far", "box"]
        rows = [
            {"id": "far", "plugin": "bash-ssh", "config": sshd.config},
            {"id": "box", "plugin": "bash-container", "config": image},
        ]
        rows += [agent(f"on-{shell}", shell=shell) for shell in shells]
        model.script("", *replies)
        with service(request, tmp_path, model=model, composition=json.dumps(rows)) as fleet:
            fleet.worker()
            turns = [fleet.ask("Go", agent=f"on-{shell}", env={"GIVEN": "a b"}) for shell in shells]
            seen = [
                [event["data"]["text"] for event in fleet.events(fleet.finish(turn), "tool-result")] for turn in turns
            ]
            assert [fleet.everything("/runs", parent_id=turn["id"])[0]["provider"] for turn in turns] == shells
    first, *others = ([re.sub(r"spill://\w+|run_\w+", "", text) for text in results] for results in seen)
    assert (first[1], first[3], first[5].endswith("\nkept")) == ("kept\na b\n[Exit code 3.]", "25000\n25001\n", True)
    assert others == [first] * 3
