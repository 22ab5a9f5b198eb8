"""Jobs that ask for processors, memory and GPUs, on workers that differ."""

import os
import sys
from contextlib import suppress

import pytest
from support.command_line import ForkedCommandLine
from support.fleet import Fleet
from support.scenarios import LEAN
from support.servers import Redis
from support.waiting import until

from seams.runtime.machine import cgroups_of

DEVICES = 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"'


@pytest.fixture(scope="module")
def service(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("resources")
    with Redis() as redis, Fleet(folder, postgres.new_database(), redis.url, composition=LEAN) as fleet:
        fleet.scheduler()
        fleet.api()
        yield fleet


@pytest.fixture
def fleet(service):
    before = len(service.roles)
    yield service
    for role in service.roles[before:]:
        role.stop()


def held(fleet, gate, first="true", **options):
    """A job that runs until its gate is there."""
    return fleet.job(f"{first}; for _ in $(seq 1200); do [ -e {gate} ] && exit; sleep 0.05; done; exit 1", **options)


def why(fleet, run):
    return fleet.get(f"/runs/{run['id']}/why")


def hog(mebibytes, processes=1, seconds=60):
    program = (
        f"import os, time\nfor _ in range({processes} - 1):\n  if not os.fork(): break\n"
        f"kept = b'x' * ({mebibytes} << 20)\ntime.sleep({seconds})"
    )
    return [sys.executable, "-S", "-c", program]


def test_a_worker_admits_only_what_it_has_and_small_runs_do_not_starve_a_large_one(fleet, tmp_path):
    fleet.worker("sized", "--cpus", "4", "--memory", "8G")
    first = [held(fleet, tmp_path / name, memory="3G") for name in "ab"]
    for run in first:
        fleet.reach(run, "running")
    large = held(fleet, tmp_path / "large", memory="8g")
    small = [fleet.job("true", memory="1G") for _ in range(3)]
    others = [fleet.job("true"), fleet.job("true", cpus=4)]
    assert [fleet.finish(run)["state"] for run in others] == ["succeeded"] * 2
    assert "sized is short of free memory (2G of the 8G needed)" in why(fleet, large)["summary"]
    assert "ahead in line" in why(fleet, small[0])["summary"]

    (tmp_path / "a").touch()
    fleet.finish(first[0])
    fleet.finish(fleet.job("true", cpus=0.5))
    assert {fleet.show(run)["state"] for run in (large, *small)} == {"queued"}
    (tmp_path / "b").touch()
    fleet.reach(large, "running")
    (tmp_path / "large").touch()
    ended = fleet.finish(large)["finished_at"]
    assert all(fleet.finish(run)["started_at"] >= ended for run in small)

    huge = fleet.job("true", memory="1T", gpus=2)
    fleet.reach(huge, "waiting", "no-worker")
    said = why(fleet, huge)["summary"]
    assert "could ever fit it" in said
    assert "memory (8G of the 1T needed) and gpus (0 of the 2 needed)" in said
    fleet.post(f"/runs/{huge['id']}/cancel")


def test_a_burst_never_holds_more_than_there_is(fleet, tmp_path):
    for name in ("one", "two"):
        fleet.worker(name, "--cpus", "1")
    share = f"mkdir -p {tmp_path}/$SEAMS_WORKER; cd {tmp_path}/$SEAMS_WORKER; touch $SEAMS_RUN_ID; sleep 0.1"
    runs = [fleet.job(f"{share}; ls | wc -l; rm $SEAMS_RUN_ID", cpus=0.4 + n % 3 / 20) for n in range(24)]
    assert max(int(fleet.finish(run)["stdout"]["preview"]) for run in runs) <= 2


def test_each_run_has_its_own_gpus_also_across_a_restart(fleet, tmp_path):
    flags = "--gpus", "3,5,7", "--label", "kind=a100", "--reserved"
    worker = fleet.worker("gpu", *flags)
    pair = held(fleet, tmp_path / "pair", DEVICES, gpus=2, env={"CUDA_VISIBLE_DEVICES": "7"})
    assert until(lambda: fleet.output(pair)) == b"[3,5]\n"
    worker.kill()
    one, both = fleet.job(DEVICES, gpus=1), fleet.job(DEVICES, gpus=2)
    fleet.worker("gpu", *flags)
    assert fleet.finish(one)["stdout"]["preview"] == "[7]\n"
    assert fleet.finish(fleet.job(DEVICES, labels={"kind": "a100"}))["stdout"]["preview"] == "[]\n"
    assert "gpus (1 of the 2 needed)" in why(fleet, both)["summary"]
    (tmp_path / "pair").touch()
    assert fleet.finish(both)["stdout"]["preview"] == "[3,5]\n"

    plain = fleet.job(DEVICES)
    fleet.reach(plain, "waiting", "no-worker")
    assert "reserved" in why(fleet, plain)["workers"][0]["reasons"][0]
    fleet.worker("ordinary", CUDA_VISIBLE_DEVICES="0,1")
    assert fleet.finish(plain)["stdout"]["preview"] == "[0,1]\n"
    assert fleet.finish(fleet.job(DEVICES, cpus=0.1))["stdout"]["preview"] == "[]\n"


def _cgroup_parents():
    """The tests' own cgroup, where they may limit memory below it."""
    return [each for each in list(cgroups_of("memory"))[:1] if os.access(each / "memory.limit_in_bytes", os.W_OK)]


@pytest.fixture(params=[None, *_cgroup_parents()], ids=lambda parent: "cgroup" if parent else "keeper")
def cgroup(request):
    if not request.param:
        yield ""
        return
    (folder := request.param / f"seams-test-{os.getpid()}").mkdir()
    yield str(folder)
    for each in [*folder.glob("seams-*"), folder]:
        with suppress(OSError):
            each.rmdir()


def test_a_run_that_passes_its_memory_is_ended(cgroup, fleet):
    fleet.worker(f"watching{len(cgroup)}", SEAMS_CGROUP=cgroup)
    shared = "import os, time\nkept = b'x' * (60 << 20)\nos.fork(); os.fork(); time.sleep(1)"
    runs = [
        fleet.job(hog(150), memory="100M", retries=1),
        fleet.job(hog(40, processes=4), memory="100M"),
        fleet.job([sys.executable, "-S", "-c", shared], memory="100M"),
        fleet.job("cat /proc/self/cgroup", memory="100M"),
    ]
    alone, together, forked, inside = map(fleet.finish, runs)
    for run in (alone, together):
        assert (run["state"], run["reason"], run["attempt"]) == ("failed", "memory", 1)
        assert run["peak_memory"] >= 100 << 20
        assert "more than its 100M" in run["error"]
    assert forked["state"] == "succeeded"
    assert ("/seams-test-" in inside["stdout"]["preview"]) == bool(cgroup)
    assert not cgroup or not [name for name in os.listdir(cgroup) if name.startswith("seams-")]


def test_jobs_tasks_and_steps_take_resources_and_record_what_they_used(tmp_path):
    with ForkedCommandLine(tmp_path) as seams:
        seams.up()
        (seams.folder / "steps.yml").write_text(
            "defaults: {memory: 1024T}\nsteps: {fits: {run: 'true', memory: 64MiB, cpus: 0.5}, rest: {sleep: 1ms}}\n"
        )
        (seams.folder / "tasks.py").write_text(
            "import time\nfrom seams import task, workflow\n\n"
            "@task\ndef busy():\n    kept = b'x' * (200 << 20)\n    while time.process_time() < 0.3: pass\n\n"
            "@task(memory='150M')\ndef greedy():\n    kept = b'x' * (200 << 20)\n    time.sleep(60)\n\n"
            "@workflow\ndef both(flow):\n    flow.call(busy).result()\n    flow.call(greedy).result()\n"
        )
        seams("workflow", "start", "steps.yml")
        both = seams.id("workflow", "start", "-d", "tasks.py:both")
        until(lambda: seams.json("show", both)["state"] == "failed", timeout=90)
        assert "more than its 150M" in seams.json("show", both)["error"]
        [busy] = [run for run in seams.json("ls", "--kind", "job")["items"] if "busy" in (run["function"] or "")]
        assert busy["peak_memory"] > 200 << 20
        assert busy["cpu_time"] >= 0.3

        id = seams.id("run", "-d", "--cpus", "0.5", "--memory", "1G", "--", *hog(80, seconds=0))
        seams("wait", id)
        job = seams.json("show", id)
        assert 80 << 20 < job["peak_memory"] < 200 << 20
        shown = seams("show", job["id"]).stdout
        assert "peak memory" in shown
        assert "processor time" in shown
        assert "512M" in seams("run", "--memory", "512", "true", code=125).stderr
