"""What `seams doctor` says of the parts that a plugin leaves out, and of each model."""

import json
import logging
import sys
from pathlib import Path

import pytest
from seams.workers.inspection import check
from support.command_line import ForkedCommandLine
from support.model import ScriptedModel, call
from support.outside_agents import row

from seams.errors import InvalidInput
from seams.runtime.home import Home
from seams.runtime.settings import Settings


@pytest.fixture
def findings(tmp_path, caplog):
    caplog.set_level(logging.WARNING, "seams")  # so that the level is put back, since `check` silences the log

    def of(*rows):
        settings = Settings(home=Home(tmp_path).create())
        settings.composition.write_text(json.dumps(rows))
        return check(settings)

    return of


@pytest.fixture
def warnings(findings):
    return lambda *rows: [(what, told) for what, ok, told in findings(*rows) if ok and told.startswith("warning: ")]


def empty_skill(folder):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").touch()


def test_doctor_tries_each_outside_agent(findings):
    rows = (
        row("good", secrets=[], hosts=["localhost:1"]),
        row("login", "login", secrets=[]),
        row("keyless"),
        row("costly", budget={"spend": 1}),
    )
    with pytest.raises(InvalidInput, match="`spend` cannot be enforced"):
        findings(*rows)
    found = {what: (ok, told) for what, ok, told in findings(*rows[:3])}
    assert found["agent good"] == (True, "small 1 opens a session, and loads its own sessions.")
    assert not found["agent login"][0] and found["agent login"][1].endswith("stderr:\nThe agent is up.")
    assert not found["agent keyless"][0] and "`seams secret set KEY`" in found["agent keyless"][1]


def test_doctor_names_the_mistake_in_an_outside_agent_s_row(findings, tmp_path):
    (tmp_path / "agent.sh").write_text("#!/bin/sh\ncat ~/.mine >&2")
    (tmp_path / "agent.sh").chmod(0o755)
    script = {"command": "./agent.sh", "files": {"~/.mine": "Seeded"}}
    mistakes = {
        "reaches no model. Name its model's host in `hosts`": {},
        "its arguments go into `args`": {"command": "no-such-agent acp"},
        f"The worker has it at {tmp_path}/agent.sh": script,
        "before it had answered. The end of its stderr:\nSeeded": script | {"mounts": ["agent.sh"]},
        f"`mounts` name {tmp_path}/absent, which is not": {"mounts": ["absent"]},
    }
    rows = [row(f"a{n}", secrets=[], sandbox="read-only", **config) for n, config in enumerate(mistakes.values())]
    found = {what: told for what, _, told in findings(*rows)}
    for n, told in enumerate(mistakes):
        assert told in found[f"agent a{n}"]
    with pytest.raises(InvalidInput, match="has a HOME of its own"):
        findings(row("homely", env={"HOME": "/home/me"}))


def test_doctor_names_each_skill_hook_and_mcp_tool_that_is_left_out(tmp_path, warnings):
    empty_skill(tmp_path / "skills" / "blank")
    (tmp_path / "hooks.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "prompt"}]}]}}))
    script = Path(__file__).parents[1] / "support" / "mcp_script.py"
    tools = json.dumps([{"name": "good"}, {"name": "odd", "inputSchema": {"type": "string"}}])
    found = dict(
        warnings(
            {"id": "claude", "plugin": "hooks-claude", "config": {"file": str(tmp_path / "hooks.json")}},
            {"id": "wiki", "plugin": "mcp", "config": {"command": sys.executable, "args": [str(script), tools]}},
        )
    )
    assert "skills/blank is left out" in found.pop("plugin skills-folder")
    assert "not this Stop hook of type prompt" in found.pop("plugin claude")
    assert "'odd' of the MCP server 'wiki' is left out" in found.pop("plugin wiki")
    assert not found


def test_doctor_counts_the_warnings_past_the_twentieth_of_a_row(tmp_path, warnings):
    for number in range(23):
        empty_skill(tmp_path / "skills" / str(number))
    assert warnings()[20:] == [("plugin skills-folder", "warning: The worker's log has 3 more.")]


def test_doctor_passes_a_model_only_if_it_calls_the_tool_and_tells_two_of_one_name_apart(findings):
    with ScriptedModel() as able, ScriptedModel() as unable:
        able.script("", call("get_weather", city="Paris"), "Sunny.")
        unable.script("", "No tool for me.")
        found = findings(
            {"id": "model", "config": {"url": able.url, "model": "m"}},
            {"id": "spare", "plugin": "llm-openai", "config": {"url": unable.url, "model": "m"}},
            {"id": "second", "plugin": "agent", "config": {"provider": "spare"}},
        )
    models = {what: ok for what, ok, _ in found if what.startswith("model")}
    assert models == {"model m": True, "model m (spare)": False}


def test_doctor_names_a_plugin_of_an_agent_that_failed_on_a_running_worker(tmp_path):
    plugin, needed = tmp_path / "picky.py", tmp_path / "needed"
    plugin.write_text(f"def apply(ctx, config):\n    open({str(needed)!r}).close()\n")
    rows = [{"id": "helper", "plugin": "agent", "config": {"plugins": [{"id": "picky", "plugin": str(plugin)}]}}]
    with ForkedCommandLine(tmp_path) as seams:
        seams.home.mkdir(exist_ok=True)
        (seams.home / "seams.yml").write_text(json.dumps(rows))
        seams.up()
        needed.touch()  # so that only the running worker has the fault
        assert "the plugin picky failed at its start" in seams("doctor", code=1).stdout
