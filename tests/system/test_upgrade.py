"""A fleet of the first release becomes one of this, role by role and under load. A dump from before opens too."""

import shutil
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.fleet import TOKEN, Fleet
from support.model import ScriptedModel, call
from support.release import ReleasedRole, install
from support.servers import Redis
from support.waiting import until

from seams import Client

MAX_ROUNDS = 2000
GATED = {"build": {"run": "echo built > out", "save": ["out"]}, "gate": {"approve": "Go?", "after": ["build"]}}
GATED["ship"] = {"run": "cat out", "after": ["gate"], "fetch": ["build"]}


class Load:
    """Rounds of a job, a turn and a workflow. Each job leaves a mark when it starts."""

    def __init__(self, client, marks):
        self.client, self.marks, self.ended, self.over = client, marks, [], threading.Event()

    def run(self):
        mark = f'echo "$SEAMS_RUN_ID" >> {self.marks}'
        steps = {"each": {"run": mark, "for_each": [1, 2]}, "last": {"run": mark, "after": ["each"]}}
        for _ in range(MAX_ROUNDS):
            if self.over.wait(0.1):
                return
            made = [self.client.run(mark), self.client.ask("load"), self.client.workflow({"steps": steps})]
            self.ended += [each.wait(90) for each in made]

    def goes_on(self):
        before = len(self.ended)
        until(lambda: len(self.ended) >= before + 6, timeout=90)


def is_new(fleet, name):
    return next(each for each in fleet.get("/workers")["items"] if each["name"] == name).get("snapshots", False)


def test_a_fleet_is_upgraded_role_by_role_under_load_and_its_dump_opens(postgres, tmp_path):
    release, marks, go = install("release-0001.tar.xz", tmp_path / "release"), tmp_path / "marks", tmp_path / "go"
    with (
        ScriptedModel() as model,
        Redis() as redis,
        Fleet(tmp_path / "fleet", ledger := postgres.new_database(), redis.url, model) as fleet,
        Client(fleet.url, TOKEN) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        model.script("load", call("sleep", duration="0.1s"), "Done.")
        model.script("pelican", "I will.")
        api = ReleasedRole(fleet, release, "api", "api", "--port", fleet.port)
        scheduler = ReleasedRole(fleet, release, "scheduler", "scheduler")
        one, two = (
            ReleasedRole(fleet, release, name, "worker", "--name", name, "--label", f"is={name}")
            for name in ("one", "two")
        )
        fleet.await_api()
        fleet.await_worker(one), fleet.await_worker(two)
        assert not is_new(fleet, "one") and "/api/v1/jobs/batch" not in fleet.get(f"{fleet.url}/openapi.json")["paths"]

        spilled, answered = fleet.finish(fleet.job("seq 6000")), fleet.finish(fleet.ask("Remember the pelican"))
        gated = fleet.post("/workflows", steps=GATED)
        [gate] = until(lambda: client.approvals().items)
        client.schedule(name="often", every="1s", overlap="allow", run="true")
        dump = subprocess.run([postgres.programs / "pg_dump", ledger], capture_output=True, check=True).stdout
        shutil.copytree(fleet.folder / "spills", tmp_path / "restored" / "spills")
        long = fleet.job(f"echo before; until [ -e {go} ]; do sleep 0.1; done; echo after", labels={"is": "one"})
        until(lambda: fleet.output(long))

        loading = thread.submit((load := Load(client, marks)).run)
        try:
            load.goes_on()
            scheduler.upgrade()
            load.goes_on()
            fleet.await_worker(one.upgrade())
            load.goes_on()
            api.upgrade()
            fleet.await_api()
            # Side by side: each takes what it can, and only the new one an option that is new.
            assert is_new(fleet, "one") and not is_new(fleet, "two")
            assert fleet.finish(fleet.job("true", labels={"is": "two"}))["worker"] == "two"
            newer = fleet.job("true", strict=True, labels={"is": "two"})
            fleet.reach(newer, "waiting", "no-worker")
            load.goes_on()
            fleet.await_worker(two.upgrade())
            assert fleet.finish(newer)["state"] == "succeeded"
            load.goes_on()
        finally:
            load.over.set()
        loading.result()

        go.touch()
        assert (fleet.finish(long)["attempt"], fleet.output(long)) == (1, b"before\nafter\n")
        client.approve(gate.id)
        assert fleet.finish(gated)["state"] == "succeeded"
        assert {run.state for run in load.ended} == {"succeeded"}
        assert Counter(Counter(marks.read_text().split()).values()) == {1: len(load.ended) // 3 * 4}
        dues = sorted(run.due_at for run in client.runs(schedule_id="often", limit=None).items)
        assert len(dues) == len(set(dues)) > 1
        assert "Traceback" not in fleet.logs()

    restored = postgres.new_database()
    psql = [postgres.programs / "psql", "-q", "-v", "ON_ERROR_STOP=1", restored]
    subprocess.run(psql, input=dump, capture_output=True, check=True)
    with Redis() as redis, Fleet(tmp_path / "restored", restored, redis.url) as fleet:
        fleet.scheduler(), fleet.api(), fleet.worker()
        for before in (spilled, answered):
            now = fleet.show(before)
            assert {name: now[name] for name in before} == before
        assert fleet.output(spilled).split() == [b"%d" % number for number in range(1, 6001)]
        assert fleet.get("/sessions/search", q="pelican")["items"][0]["session_id"] == answered["session_id"]
        fleet.post(f"/approvals/{gate.id}", decision="allow")
        assert fleet.finish(gated)["state"] == "succeeded"
        assert fleet.get("/runs", name="ship")["items"][0]["stdout"]["preview"] == "built\n"
        assert fleet.finish(fleet.post("/schedules/often/trigger"))["state"] == "succeeded"
