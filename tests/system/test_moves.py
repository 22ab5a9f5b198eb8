"""A session's folder follows it between workers that each have their own disk."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.fleet import Fleet
from support.model import ScriptedModel
from support.replies import call
from support.scenarios import LEAN
from support.servers import Redis
from support.waiting import until

SETTINGS = {"SEAMS_LEASE": "2", "SEAMS_GRACE": "1", "SEAMS_SNAPSHOT_CAP": "2MiB"}


def reply(request):
    """Runs the message `sh COMMAND`, and answers with the output and all that it was told on the way."""
    said = [str(each["content"]) for each in request.body["messages"]]
    last = max(at for at, text in enumerate(said) if "sh: " in text)
    if any(each["role"] == "tool" for each in request.body["messages"][last:]):
        return request.tool_results[-1].strip()
    command = said[last].rpartition("sh: ")[2].split("\n")[0]
    return call("bash", command=command.removesuffix("&"), background=command.endswith("&"))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moves")
    with Redis() as redis, ScriptedModel() as model:
        model.respond("sh: ", reply)
        hook = {"hooks": [{"type": "command", "command": "echo ran >> hooked"}]}
        hooks = dict.fromkeys(("UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"), (hook,))
        (folder / "hooks.json").write_text(json.dumps({"hooks": hooks}))
        row = {"id": "hooks", "plugin": "hooks-claude", "config": {"file": str(folder / "hooks.json")}}
        rows = LEAN + f"- {json.dumps({'id': 'hooked', 'plugin': 'agent', 'config': {'plugins': [row]}})}\n"
        with Fleet(folder, f"sqlite:///{folder / 'ledger.db'}", redis.url, model, rows, **SETTINGS) as fleet:
            fleet.api(), fleet.scheduler()
            fleet.workers = {name: fleet.worker(name, "--label", f"at={name}", wait=False) for name in "ab"}
            for worker in fleet.workers.values():
                fleet.await_worker(worker)
            yield fleet


def sh(fleet, command, after=None, **options):
    text = f"sh: {command}"
    turn = fleet.finish(fleet.say(after, text, **options) if after else fleet.ask(text, **options))
    assert turn["state"] == "succeeded", turn
    return turn


def folder_of(fleet, turn):
    return fleet.workers[turn["worker"]].home / "workspaces" / turn["session_id"]


def ledger(fleet, statement, *values):
    with closing(sqlite3.connect(fleet.folder / "ledger.db", timeout=30)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def test_folders_leave_a_lost_worker_only_from_a_current_snapshot(fleet):
    on_a = {"labels": {"at": "a"}}
    script = "mkdir empty; echo x > tool; chmod +x tool; ln -s tool link; echo '*.tmp' > .gitignore; touch gone a.tmp"
    kept = sh(fleet, "rm gone", sh(fleet, script, **on_a))
    job = fleet.finish(fleet.job("echo job > by-job", workspace=kept["session_id"]))
    large = sh(fleet, "head -c 3000000 /dev/zero > large", **on_a)
    unwatched = sh(fleet, "echo 1 > f", **on_a)
    # All that a worker of the first release leaves of its claim is the higher epoch.
    ledger(fleet, "UPDATE runs SET epoch = epoch + 1, finished_at = finished_at + 1 WHERE id = ?", unwatched["id"])
    assert job["worker"] == "a"
    assert "SEAMS_SNAPSHOT_CAP" in large["folder_note"]
    fleet.workers["a"].kill()

    staying = [fleet.say(turn, "sh: ls") for turn in (large, unwatched)]
    moved = sh(fleet, "ls -AF | xargs; echo b > tool", kept)
    assert (moved["worker"], moved["answer"]) == ("b", ".gitignore by-job empty/ link@ tool*")
    assert any("left behind: a.tmp" in each["data"]["text"] for each in fleet.events(moved, "user-message"))
    assert [fleet.show(turn)["reason"] for turn in staying] == ["no-worker"] * 2
    assert "by itself, from its folder's snapshot" in fleet.get(f"/runs/{staying[1]['id']}/why")["summary"]
    assert "stays on its volume" in fleet.get(f"/runs/{staying[0]['id']}/why")["summary"]

    fleet.await_worker(fleet.workers["a"].start())
    assert [fleet.finish(turn)["answer"] for turn in staying] == ["large", "f"]
    assert sh(fleet, "cat tool", kept)["answer"] == "b"
    until(lambda: not folder_of(fleet, kept).exists())


def test_a_drain_moves_a_folder_once_its_job_has_ended(fleet, tmp_path):
    drained = fleet.workers["c"] = fleet.worker("c", "--label", "at=c")
    first = sh(fleet, "touch first", labels={"at": "c"})
    command = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; touch late"
    job = fleet.reach(fleet.job(command, workspace=first["session_id"]), "running")
    fleet.post("/workers/c/drain")
    turn = fleet.reach(fleet.say(first, "sh: ls | xargs"), "waiting", "no-worker")
    (tmp_path / "go").touch()
    assert fleet.finish(job)["state"] == "succeeded"
    assert fleet.finish(turn)["answer"] == "first late"
    drained.stop()


def test_a_folder_that_has_vanished_from_its_volume_is_restored(fleet):
    first = sh(fleet, "echo 1 > f", check="echo 2 > checked")
    shutil.rmtree(folder_of(fleet, first))
    assert sh(fleet, "cat f checked | xargs", first)["answer"] == "1 2"


def test_what_hooks_wrote_is_in_the_snapshot(fleet):
    first = sh(fleet, "true", agent="hooked")
    shutil.rmtree(folder_of(fleet, first))
    job = fleet.finish(fleet.job("cat hooked", workspace=first["session_id"]))
    assert job["stdout"]["preview"] == "ran\n" * 4


def test_an_agents_job_that_restores_the_folder_runs_its_setup_first(fleet):
    fleet.call("PUT", "/limits/one-start", json={"rate": "1/h"})
    first = sh(fleet, "echo built > .gitignore", setup="echo once >> built")
    [job] = fleet.everything("/runs", parent_id=sh(fleet, "cat built&", first, limits=["one-start"])["id"])
    shutil.rmtree(folder_of(fleet, first))
    fleet.call("DELETE", "/limits/one-start")
    assert fleet.finish(job)["stdout"]["preview"] == "once\n"
    assert (folder_of(fleet, first) / "built").read_text() == "once\n"


def test_a_fork_with_files_has_the_folder_as_it_was(fleet):
    first = sh(fleet, "echo 1 > f")
    seq = fleet.events(first)[-1]["seq"]
    sh(fleet, "echo 2 > f", first)

    def fork(source, **options):
        return {"session_id": fleet.post(f"/sessions/{source['session_id']}/fork", **options)["id"]}

    early, late, sharing = fork(first, seq=seq, files=True), fork(first, files=True), fork(first, seq=seq)
    assert sh(fleet, "cat f; echo 3 > f", late)["answer"] == "2"
    assert sh(fleet, "cat f", fork(late, seq=seq, files=True))["answer"] == "1"
    assert sh(fleet, "cat f", sharing)["answer"] == "2"
    fleet.call("DELETE", f"/sessions/{first['session_id']}")
    assert sh(fleet, "cat f", early)["answer"] == "1"

    named = sh(fleet, "touch f", workspace="mine")
    refused = fleet.http.post(f"/sessions/{named['session_id']}/fork", json={"files": True})
    assert (refused.status_code, ledger(fleet, "SELECT 1 FROM folders WHERE name = 'mine'")) == (422, [])


def test_a_result_waits_for_a_store_that_is_down_and_says_why(fleet):
    first, store = sh(fleet, "echo 1 > f"), fleet.folder / "spills"
    store.rename(away := fleet.folder / "away")
    store.touch()
    try:
        turn = fleet.say(first, "sh: echo never stored before > f")
        until(lambda: "waits for the spill store" in fleet.get(f"/runs/{turn['id']}/why")["summary"])
        assert len(fleet.events(turn, "tool-result")) == 1
    finally:
        store.unlink()
        away.rename(store)
    assert (ended := fleet.finish(turn))["state"] == "succeeded"
    assert ended["folder_note"] is None


def test_uploaded_and_saved_content_is_stored_once_and_served_whole(fleet):
    def stored():
        return sum(path.stat().st_size for path in (fleet.folder / "spills").rglob("*") if path.is_file())

    before, large = stored(), os.urandom(2**20 + 5)
    files = [{"path": "z", "bytes": 4}, {"path": "d/large", "bytes": len(large)}, {"path": "none"}]
    upload = fleet.post("/uploads", files=files)
    fleet.call("PUT", f"/uploads/{upload['id']}/0", content=b"1\n")
    fleet.call("PUT", f"/uploads/{upload['id']}/2", content=b"2\n" + large)
    job = fleet.finish(fleet.job("cp d/large twin", fetch=[upload["id"]], save=["**"]))
    locators = {each["path"]: each["locator"][8:] for each in fleet.everything(f"/runs/{job['id']}/files")}
    assert fleet.http.get(f"/spills/{locators['z'].partition('-')[0]}").content == large * 2 + b"1\n2\n"
    assert fleet.http.get(f"/spills/{locators['z']}", params={"lines": "2"}).content == b"2\n"
    assert fleet.http.get(f"/spills/{locators['twin']}", headers={"Range": "bytes=-9"}).content == large[-9:]
    assert stored() - before < 1.1 * len(large)
