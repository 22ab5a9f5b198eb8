"""Retention on a fleet, down to its disks."""

import os
import shutil
import sqlite3
from contextlib import closing

from support.model import ScriptedModel, call
from support.service import service
from support.waiting import until


def test_what_has_expired_leaves_the_ledger_the_store_and_the_workers_and_the_rest_stays(request, tmp_path):
    with ScriptedModel() as model, service(request, tmp_path, model=model) as fleet:
        model.script("Work", call("bash", command="seq 50000; mkdir -p ro/ro; chmod -R a-w ro"), "Done.")
        home = fleet.worker("one", SEAMS_RETENTION="2s").home
        (dead := home / "workers" / "dead").mkdir()
        shutil.copy(home / "volume", dead / "id")
        (dead / "keeper" / "spool" / "run_gone.1").mkdir(parents=True)
        fleet.call("PUT", "/limits/repo:*", json={"concurrency": 1})
        turn, job = (
            fleet.ask("Work"),
            fleet.job("seq 50000 | tee file", workspace="site", save=["file"], limits=["repo:a"]),
        )
        held = fleet.job("seq 50000; echo small > file", save=["*"])
        waiting = fleet.job("true", fetch=[held["id"]], labels={"gpu": "h100"})
        turn, job, held = map(fleet.finish, (turn, job, held))
        spill, kept = (run["stdout"]["locator"].removeprefix("spill://") for run in (job, held))
        file, kept_file = (
            fleet.get(f"/runs/{run['id']}/files")["items"][0]["locator"].removeprefix("spill://") for run in (job, held)
        )

        def objects():
            return {each.name for each in (tmp_path / "spills").iterdir() if each.is_dir()}

        assert len(objects()) >= 4 and (home / "workspaces" / turn["session_id"] / "ro").exists()
        schedulers = [fleet.scheduler(name, SEAMS_RETENTION="1s") for name in ("first", "second")]
        until(lambda: {run["id"] for run in fleet.get("/runs")["items"]} == {held["id"], waiting["id"]})
        until(lambda: [name[:5] for name in objects() - {kept}] == ["pack_"])  # the one with the file that is held
        until(lambda: os.listdir(home / "workspaces") == ["site"])
        until(lambda: os.listdir(home / "workers") == ["one"])
        assert fleet.get("/sessions")["items"] == [] and (home / "workspaces" / "site" / "file").exists()
        assert len(fleet.output(held)) == held["stdout"]["bytes"]
        assert fleet.http.get(f"/spills/{kept_file}").text == "small\n"
        for locator in (spill, file):
            gone = fleet.http.get(f"/spills/{locator}")
            assert gone.status_code == 410 and "has expired" in gone.json()["detail"]
        until(lambda: "Expired sessions: 1" in "".join(each.log.read_text() for each in schedulers))
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger:
            until(lambda: not ledger.execute("SELECT * FROM meters").fetchall())
        assert 0 < fleet.get("/status", disk=True)["disk"]["spills"] < 2 * held["stdout"]["bytes"]
