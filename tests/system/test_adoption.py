"""Jobs outlive their worker: adoption, deadlines, lost jobs, draining and volumes, on SQLite."""

import pytest
from support.fleet import TOKEN, Fleet
from support.scenarios import BRIEF, LEAN, command_line, left_by, running, scenario
from support.servers import Redis
from support.site import Site
from support.waiting import until

from seams import Client


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adoption")
    with Redis() as redis, Fleet(folder, f"sqlite:///{folder / 'ledger.db'}", redis.url, composition=LEAN) as fleet:
        fleet.scheduler(**BRIEF)
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def lines(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1)).encode()


def ending(run):
    return run["state"], run["reason"], run["attempt"]


@scenario(each=["kill", "stop"])
def test_a_restarted_worker_adopts_jobs_that_go_on_ended_or_timed_out_meanwhile(fleet, case, how):
    worker = case.worker(SEAMS_LEASE="60s")
    script = "{}; seq 1 50000; {}; seq 50001 100000; printf 'a\\377' >&2; {}; exit 3"
    going = case.job(script.format(case.mark("$$"), case.gate("away"), case.gate("back")))
    case.await_marks()
    ended = case.job(script.format(case.mark("$$"), case.gate("away"), "true"))
    until(lambda: fleet.output(going) == fleet.output(ended) == lines(1, 50000))
    overdue = case.job(f"echo so far; {case.mark('$$')}; sleep 600", timeout=3)
    pids = case.await_marks(3)
    getattr(worker, how)()
    case.open("away")
    until(lambda: not any(map(running, pids[1:])))
    assert running(pids[0])
    fleet.await_worker(worker.start())
    assert (ending(fleet.finish(overdue)), fleet.output(overdue)) == (("failed", "timeout", 1), b"so far\n")
    case.open("back")
    for job in (going, ended):
        assert (ending(fleet.finish(job)), fleet.show(job)["exit_code"]) == (("failed", "exit", 1), 3)
        assert (fleet.output(job), fleet.output(job, stream="stderr")) == (lines(1, 100000), b"a\377")
    assert case.marks == pids
    until(lambda: not left_by(worker))


@scenario
def test_a_job_keeps_its_hosts_while_it_has_no_worker(fleet, case):
    (patch := case.folder / "sandbox.yml").write_text(LEAN.replace("true", "false"))
    worker = case.worker("one", "--patch", patch, SEAMS_LEASE="60s")
    with Site() as listed, Site() as other:
        job = case.job(f"{case.mark('$$')}; {case.gate()}; curl -fs {other.url} {listed.url}", hosts=[listed.host])
        case.await_marks()
        worker.kill()
        case.open()
        until(lambda: listed.asked)
        fleet.await_worker(worker.start())
        assert (fleet.finish(job)["attempt"], fleet.output(job), other.asked) == (1, b"hello\n", [])
    until(lambda: not left_by(worker))


@scenario
def test_a_job_that_nobody_adopts_is_lost_and_runs_again_only_if_asked(fleet, case):
    one = case.worker("one", **BRIEF)
    wait = f'[ "$SEAMS_ATTEMPT" = 2 ] || {case.gate()}'
    start = f"{case.mark('$SEAMS_RUN_ID $SEAMS_ATTEMPT $$')}; {case.gate('away')}; echo unsent; {wait}"
    wishes = [{}, {"retries": 1, "retry_on": ["exit"]}, {"retries": 1, "retry_on": ["lost"]}]
    plain, choosy, retried = (case.job(start, **options) for options in wishes)
    pids = {id: pid for id, _, pid in map(str.split, case.await_marks(3))}
    one.kill()
    case.open("away")
    two = case.worker("two")
    fleet.reach(plain, "waiting", "worker-lost")
    assert case.await_marks(4)[3].startswith(f"{retried['id']} 2")
    assert not running(pids[retried["id"]]), "the attempts overlap"
    assert (ending(fleet.finish(retried)), fleet.show(retried)["worker"]) == (("succeeded", None, 2), two.name)
    assert ending(fleet.finish(plain)) == ending(fleet.finish(choosy)) == ("failed", "lost", 1)
    assert running(pids[plain["id"]])

    one.start()
    until(lambda: not any(map(running, pids.values())) and not left_by(one))
    assert fleet.output(plain) == fleet.output(retried, attempt=1) == b"unsent\n"
    assert (ending(fleet.show(plain)), len(case.marks)) == (("failed", "lost", 1), 4)


@scenario
def test_a_job_that_kills_its_keeper_and_its_worker_fails_when_its_retries_are_spent(fleet, case):
    worker = case.worker()
    culprit = f"rm {case.folder}/go; kill -9 $(cat {case.folder}/pid) $PPID; sleep 600"
    job = case.job(f"{case.mark('$$')}; {case.gate('go')}; {culprit}", retries=1)
    for attempt in (1, 2):
        case.await_marks(attempt)
        (case.folder / "pid").write_text(str(worker.pid))
        case.open("go")
        until(lambda: not worker.alive)
        worker.start()
    assert ending(fleet.finish(job)) == ("failed", "lost", 2)
    assert (len(case.marks), any(map(running, case.marks))) == (2, False)
    assert fleet.finish(case.job("true"))["state"] == "succeeded"


@scenario
def test_a_cancel_while_the_worker_is_away_ends_the_job_once_it_is_back(fleet, case):
    worker = case.worker()
    job = case.job(f"echo so far; {case.mark('$$')}; sleep 600")
    [pid] = case.await_marks()
    worker.stop()
    assert fleet.post(f"/runs/{job['id']}/cancel")["state"] == "cancelled"
    worker.start()
    until(lambda: not running(pid) and fleet.output(job) == b"so far\n")


@scenario
def test_a_job_whose_spool_is_deleted_ends_and_says_so(fleet, case):
    worker = case.worker()
    job = case.job(f"echo gone; {case.mark('began')}; {case.gate()}")
    case.await_marks()
    worker.stop()
    for spool in worker.home.glob("workers/*/keeper/spool/*.stdout"):
        spool.unlink()
    worker.start()
    fleet.reach(job, "running")
    case.open()
    ended = fleet.finish(job, timeout=30)
    assert (ended["state"], ended["exit_code"], "was deleted" in ended["error"]) == ("succeeded", 0, True)
    until(lambda: not left_by(worker))


@scenario
def test_start_timeout_fails_a_job_that_no_worker_takes(fleet, case):
    job = case.job("true", start_timeout=1)
    assert (ending(fleet.finish(job)), fleet.show(job)["started_at"]) == (("failed", "timeout", 1), None)


@scenario
def test_a_drained_worker_finishes_its_job_while_its_replacement_waits_for_the_name(fleet, case):
    old = case.worker()
    job = case.job(f"{case.mark('first')}; {case.gate()}")
    case.await_marks()
    with command_line(fleet, case).start("workers", "drain", old.name, "--wait") as draining:
        assert "takes no new runs" in draining.stdout.readline()
        assert "Waiting for 1 job" in draining.stderr.readline()
        new, later = case.worker(wait=False), case.job(case.mark("later"))
        until(lambda: "Waiting for it to exit" in new.log.read_text())
        assert (draining.poll(), case.marks) == (None, ["first"])
        case.open()
        assert draining.wait(30) == 0
    assert (fleet.show(job)["state"], fleet.show(later)["started_at"]) == ("succeeded", None)
    old.stop()
    assert (fleet.finish(later)["state"], case.marks) == ("succeeded", ["first", "later"])


@scenario
def test_a_namesake_on_another_machine_leaves_a_draining_workers_job_alone(fleet, case):
    old = case.worker()
    job = case.job(f"{case.mark('first')}; {case.gate()}")
    case.await_marks()
    fleet.post(f"/workers/{old.name}/drain")
    case.worker(SEAMS_HOME=str(case.folder / "elsewhere"))
    assert fleet.finish(case.job(case.mark("later")))["state"] == "succeeded"
    case.open()
    assert (ending(fleet.finish(job)), case.marks) == (("succeeded", None, 1), ["first", "later"])


@scenario
def test_waiting_for_a_drain_does_not_take_a_dead_worker_for_an_idle_one(fleet, case):
    worker = case.worker(**BRIEF)
    job = case.job(f"{case.mark('began')}; {case.gate()}")
    case.await_marks()
    with command_line(fleet, case).start("workers", "drain", worker.name, "--wait") as draining:
        assert "Waiting for 1 job" in draining.stderr.readline()
        worker.kill()
        assert (draining.wait(40), job["id"] in draining.stderr.read()) == (1, True)


@scenario
def test_a_workspace_stays_with_the_workers_that_mount_its_volume(fleet, case):
    (disk := case.folder / "disk").mkdir()
    one = case.worker("one", "--volume", f"{case.name}={disk}")
    assert fleet.finish(case.job("echo kept > note", workspace=case.name))["state"] == "succeeded"
    one.stop()
    case.worker("stranger")
    job = case.job("cat note", workspace=case.name)
    until(lambda: f"not '{case.name}'" in str(fleet.get(f"/runs/{job['id']}/why")))
    two = case.worker("two", "--volume", f"{case.name}={disk}")
    assert (fleet.finish(job)["worker"], fleet.output(job)) == (two.name, b"kept\n")


@scenario
def test_a_task_that_was_lost_leaves_no_folder_on_the_worker_that_returns(fleet, case):
    worker = case.worker(**BRIEF)
    (code := case.folder / "code").mkdir()
    (code / "slow.py").write_text("import os\ndef run(command: str): os.system(command)\n")
    with Client(fleet.url, TOKEN) as client:
        function = {"code": client.upload(code), "module": "slow", "name": "run"}
    arguments = {"command": f"{case.mark('began')}; {case.gate()}"}
    task = fleet.job("slow.py:run", function=function | {"arguments": arguments}, labels=case.labels)
    case.await_marks()
    (folder,) = worker.home.glob("workers/*/functions/runs/run_*")
    worker.pause()
    assert ending(fleet.finish(task)) == ("failed", "lost", 1)
    worker.resume()
    until(lambda: not folder.exists())
