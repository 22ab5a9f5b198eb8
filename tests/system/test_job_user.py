"""`seams worker --job-user`. Functions need a Python that the user can reach, and `bin/check-fleet compose` has one."""

import asyncio
import json
import os
import pwd
import shutil
import tempfile
from functools import partialmethod
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.command_line import ForkedCommandLine
from support.fleet import Fleet
from support.model import ScriptedModel, call
from support.outside_agents import SCRIPT
from support.repositories import repository
from support.site import Site

import seams
from seams.errors import InvalidInput
from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.runtime.host import Host
from seams.runtime.job_user import FOLDERS, JobUser
from seams.sandbox import launch
from seams.sandbox.providers import bash_sandbox
from seams.shell import conformance
from seams.shell.definition import NoShell, ShellNeeds, Shells, ShellSpec
from seams.workspace.results_file import ResultsFile

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
USER = pwd.getpwnam("daemon")
PYTHON = "/usr/bin/python3"
needs_python = pytest.mark.skipif(not os.path.exists(PYTHON), reason="it needs a Python that every user can run")


@pytest.fixture(scope="module")
def fleet(postgres, redis_server):
    """In a folder that is open to all, so that only the worker's own care protects its home."""
    with tempfile.TemporaryDirectory(prefix="seams-test-", dir="/var/tmp") as top, ScriptedModel() as model:
        os.chmod(top, 0o755)
        outside = {"command": PYTHON, "args": ["-IS", shutil.copy(SCRIPT, top)], "files": {".config/seed": "seed"}}
        rows = json.dumps([{"id": "small", "plugin": "agent-acp", "config": outside}])
        with Fleet(top, postgres.new_database(), redis_server.url, model, rows) as fleet:
            (home := Path(top, "worker")).mkdir()
            (home / ".env").write_text("SEAMS_WEBHOOK_HOSTS=private.invalid\n")
            fleet.role = fleet.worker("worker", "--job-user", USER.pw_name, wait=False)
            fleet.scheduler(), fleet.api(), fleet.await_worker(fleet.role)
            yield fleet
        shutil.rmtree(FOLDERS / (home / "volume").read_text())


def said(fleet, command, **options):
    run = fleet.finish(fleet.job(command, **options))
    assert run["state"] == "succeeded", run
    return run["stdout"]["preview"]


@pytest.mark.parametrize("options", [{}, {"workspace": "w"}, {"sandbox": "workspace-write"}])
def test_a_job_is_that_user_and_owns_its_folder(fleet, options):
    command = "id -un; id -G; echo $HOME; mkdir -p a && touch a/b; stat -c %U . >/dev/stdout"
    assert said(fleet, command, **options).split() == [USER.pw_name, str(USER.pw_gid), USER.pw_dir, USER.pw_name]


def test_a_job_reads_neither_the_home_nor_the_environment_of_its_worker(fleet):
    home = fleet.role.home
    assert said(fleet, f"cat {home}/.env /proc/{fleet.role.pid}/environ 2>&1; true").count("Permission denied") == 2
    inside = fleet.finish(fleet.job("ls", cwd=str(home / "workers")))
    assert inside["exit_code"] == 126 and "cannot enter" in inside["stderr"]["preview"]
    saving = fleet.finish(fleet.job("true", cwd=str(home), save=[".env"]))
    assert saving["state"] == "failed" and "need a workspace" in saving["error"]


def test_a_link_in_the_place_of_its_cwd_shows_a_job_no_closed_folder(fleet):
    (closed := fleet.role.home / "listed").mkdir()
    (closed / "private-name").write_text("x")
    run = fleet.finish(fleet.job(f"cd .. && rmdir sub && ln -s {closed} sub", cwd="sub", save=["*"]))
    assert run["state"] == "failed" and "Permission denied" in run["error"] and "private-name" not in str(run)


def test_results_are_written_to_a_named_folder_only_with_the_users_rights(fleet):
    (named := fleet.folder / "named").mkdir()
    run = SimpleNamespace(id="run_1", spec={"cwd": f"{named}/"}, memo=SimpleNamespace(results=[]))
    results = ResultsFile(run, named, JobUser(USER.pw_name, USER.pw_uid, USER.pw_gid, (), "/", FOLDERS))
    with pytest.raises(InvalidInput, match="Permission denied"):
        asyncio.run(results.write(None))
    assert not list(named.iterdir())
    os.chown(named, USER.pw_uid, -1)
    asyncio.run(results.write(None))
    assert (named / ".seams-results/run_1.jsonl").owner() == USER.pw_name


def test_what_is_fetched_or_cloned_is_the_users(fleet, tmp_path):
    first = fleet.finish(fleet.job("mkdir d; echo one > d/a", save=["d"]))
    for options in ({}, {"workspace": "w"}):
        assert said(fleet, "echo two >> d/a; touch d/b; cat d/a", fetch=[first["id"]], **options) == "one\ntwo\n"
    origin = repository(fleet.folder / "origin")
    assert said(fleet, "echo two >> a; git add a; git status --short", repo=str(origin)) == "M  a\n"
    closed = repository(fleet.role.home / "closed")
    assert "cannot read it" in fleet.finish(fleet.job("true", repo=str(closed)))["error"]


def test_an_unconfined_agents_tools_have_the_users_rights(fleet):
    fleet.model.script(
        "as-user",
        call("write", path="new/note", content="mine\n"),
        call("read", path=str(fleet.role.home / ".env")),
        call("terminal_open", command="id -un > who; echo ready"),
        call("bash", command="until [ -s who ]; do sleep 0.1; done; echo $(cat who) $(stat -c %U new new/note)"),
        "Done.",
    )
    turn = fleet.finish(fleet.ask("as-user"))
    events = str(fleet.events(turn))
    assert "Permission denied" in events and "private.invalid" not in events
    assert " ".join([USER.pw_name] * 3) in events, events


@needs_python
def test_an_outside_agent_is_that_user_and_owns_its_home_in_each_turn(fleet):
    script = "do run id -un >>~/.config/who && cat ~/.config/who && touch ~/.config/seed made"
    turn = fleet.finish(fleet.ask(script, agent="small", sandbox="workspace-write"))
    later = fleet.finish(fleet.say(turn, script, sandbox="workspace-write"))
    assert later["state"] == "succeeded", later
    assert fleet.events(turn, "tool-result")[-1]["data"]["text"].split() == [USER.pw_name] * 2


def test_a_job_is_ended_with_all_that_it_started(fleet):
    assert fleet.finish(fleet.job("setsid sleep 60 & sleep 60", timeout=0.2))["reason"] == "timeout"


@pytest.mark.parametrize(("name", "said"), [("nobody-at-all", "no user"), ("root", "without rights")])
def test_a_user_who_would_not_do_is_refused(tmp_path, name, said):
    assert said in ForkedCommandLine(tmp_path)("worker", "--job-user", name, code=1).stderr


@needs_python
@pytest.mark.anyio
async def test_the_proxy_of_hosts_runs_as_that_user_or_else_the_shell_declines(monkeypatch):
    user = JobUser(USER.pw_name, USER.pw_uid, USER.pw_gid, (), "/", FOLDERS)
    python, needs = Path(PYTHON).resolve(), ShellNeeds(sandbox=SandboxMode.WORKSPACE_WRITE, hosts=())
    monkeypatch.setattr(Host, "__init__", partialmethod(Host.__init__, job_user=user))
    rows = [Row("bash-sandbox", Plugin.of(bash_sandbox))]
    with tempfile.TemporaryDirectory(prefix="seams-test-", dir="/var/tmp") as top, Site() as site:
        os.chmod(top, 0o755)
        (work := Path(top, "work")).mkdir()
        user.take(work)
        (closed := Path(top, "python")).touch(0o700)
        monkeypatch.setattr(launch, "_PYTHON", closed)
        async with conformance.shell_tree(Path(top, "home"), rows) as root:
            with pytest.raises(NoShell, match=f"the job user {user.name} cannot read {closed}"):
                root[Shells].route(root, needs)

        shutil.copytree(Path(seams.__file__).parent, Path(top, "seams"), ignore=shutil.ignore_patterns("__pycache__"))
        monkeypatch.setattr(launch, "_OUTSIDE", launch._OUTSIDE.replace(launch._PACKAGES, top))
        monkeypatch.setattr(launch, "__file__", f"{top}/seams/sandbox/launch.py")
        monkeypatch.setattr(launch, "_PYTHON", python)
        monkeypatch.setattr(launch.sys, "base_prefix", str(python.parents[1]))
        async with conformance.shell_tree(Path(top, "home"), rows) as root:
            command = f"id -un; curl -fsS {site.url}; curl -fsS --noproxy '*' {site.url}"
            spec = ShellSpec(command, work, sandbox=needs.sandbox, hosts=(site.host,))
            result = await root[Shells].route(root, needs).run(spec)
    assert (result.stdout.split(), result.outcome.exit_code) == ([user.name.encode(), b"hello"], 7), result.stderr
