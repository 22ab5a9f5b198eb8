"""Real agents from npm, with the rows of the docs, on the scripted model.

Each runs in the sandbox, and reaches only that model. `.ci/run` installs the adapter for Claude Code. To try others
that are on the PATH: REAL_AGENTS="claude opencode codex" bin/test tests/system/test_real_agents.py
"""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.model import Reply, ScriptedModel, call
from support.service import service
from support.waiting import until

PAGE = Path(__file__).parents[2] / "docs" / "outside-agents.md"
ROWS = [
    row for block in re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.S) for row in YAML(typ="safe").load(block)
]
WRITES = {
    "claude": lambda path: call("Write", file_path=path, content="hello\n"),
    "opencode": lambda path: call("write", filePath=path, content="hello\n"),
    "codex": lambda path: call("exec_command", cmd=f"echo hello > {path}", sandbox_permissions="require_escalated"),
}


def row_for(name, model):
    [row] = (each for each in ROWS if each["id"] == name)
    config = json.loads(json.dumps(row["config"]).replace("https://api.example.com/v1", model.url))
    if not (program := shutil.which(config["command"])):
        pytest.skip(f"{config['command']} is not installed")
    packages = next(each for each in reversed(Path(program).resolve().parents) if each.name == "node_modules")
    path = f"{packages.parents[1] / 'bin'}:{os.environ['PATH']}"  # with the Node that it was installed for
    mounts = [packages, Path(shutil.which("node", path=path)).resolve().parents[1]]  # in case they are under /tmp
    config |= {"command": str(Path(program).resolve()), "mounts": list(map(str, mounts))}
    config |= {"hosts": [model.url.split("/")[2]], "sandbox": "workspace-write", "start_timeout": "2m"}
    config["env"] = config.get("env", {}) | {"PATH": path, "ANTHROPIC_BASE_URL": model.url.removesuffix("/v1")}
    return row | {"config": config}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", os.environ.get("REAL_AGENTS", "claude").split())
def test_it_edits_a_file_after_an_approval_and_remembers_that_in_the_next_turn(request, tmp_path, name):
    def respond(request):
        if not request.body.get("tools"):
            return "A title"
        if "What did you write" in request.raw:
            return "I remember." if request.tool_results else "I forgot."
        return "Written." if request.tool_results else Reply(["I will write it.", WRITES[name](str(file))])

    secrets = {f"SEAMS_SECRET_{each}": "sk-scripted-model" for each in ("MODEL_KEY", "ANTHROPIC_API_KEY")}
    with (
        ScriptedModel() as model,
        service(request, tmp_path, composition=json.dumps([row_for(name, model)]), **secrets) as fleet,
    ):
        model.respond("", respond)
        worker, session = fleet.worker(), fleet.post("/sessions", agent=name)
        file = worker.home / "workspaces" / session["id"] / "greeting.txt"
        run = fleet.post(f"/sessions/{session['id']}/messages", text="Write a greeting")
        until(lambda: fleet.events(run, "approval-requested") or fleet.show(run)["finished_at"], timeout=200)
        approvals = fleet.get("/approvals")["items"]
        assert approvals, fleet.show(run)
        assert "hello" in json.dumps(approvals[0]["arguments"]) and not file.exists()
        fleet.post(f"/approvals/{approvals[0]['id']}", decision="allow")
        ended = fleet.finish(run)
        assert (ended["state"], ended["answer"], file.read_text()) == ("succeeded", "Written.", "hello\n")
        assert ended["usage"]["output_tokens"] > 0
        changes = fleet.http.get(f"/runs/{run['id']}/diff").text
        assert "+hello" in changes and changes.count("+++") == 1

        later = fleet.finish(fleet.say(run, "What did you write?"))
        assert later["answer"].endswith("I remember."), later
        assert "with session/load" in fleet.events(run, "user-message")[-1]["data"]["text"]
