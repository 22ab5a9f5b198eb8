"""The broker, the ledger, the spill store and the disk fail. Each scenario has a fleet and servers of its own."""

import os
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count

import psutil
import psycopg
import pytest
import redis
from httpx_sse import connect_sse
from support.command_line import SEAMS
from support.fleet import TOKEN, Fleet
from support.model import ScriptedModel
from support.proxy import CommitProxy
from support.replies import call
from support.scenarios import BRIEF, CONSUMERS, left_by, own_fleet, running, scenario
from support.servers import Postgres, program
from support.waiting import until

PRINTED = "".join(f"{number}\n" for number in range(1, 100_001)).encode()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    """It runs nothing, and only lends the scenarios its folder and its model."""
    with ScriptedModel() as model, Fleet(tmp_path_factory.mktemp("outages"), "", "") as fleet:
        fleet.model, fleet.postgres = model, postgres
        yield fleet


def served_queues(fleet):
    """The queues on which a message is taken, which shows that Celery does the work, and not the lease's beat."""
    with redis.Redis.from_url(fleet.broker.url, decode_responses=True) as client, client.monitor() as monitor:
        queues = set()

        def all_lanes_read():
            name, *arguments = monitor.next_command()["command"].split()
            queues.update(queue for queue in arguments[:-1] if name == "BRPOP" and "wrk_" not in queue)
            return {queue.split(".")[1] for queue in queues} == {"job", "turn", "schedule"}

        until(all_lanes_read)
        return queues


def restart_thrice(broker):
    for _ in range(3):
        broker.restart()


@scenario(each=["stop", "pause"])
def test_without_redis_submits_streams_waits_cancels_and_schedules_go_on(_, case, how):
    with own_fleet(case) as fleet, ThreadPoolExecutor() as pool:
        case.worker()
        job = case.job(f"echo before; {case.mark('job')}; {case.gate()}; echo after")
        doomed = case.job(f"{case.mark('doomed')}; sleep 600")
        case.await_marks(2)
        following, waiting = pool.submit(fleet.output, job, follow=True), pool.submit(fleet.finish, job)
        getattr(fleet.broker, how)()

        turn = case.ask(call("sleep", seconds=0.2), "Awake")
        schedule = fleet.post("/schedules", **{"in": 0.2}, job={"command": "true"})
        fleet.post(f"/runs/{doomed['id']}/cancel")
        case.open()
        with connect_sse(fleet.http, "GET", f"/sessions/{turn['session_id']}/events?run_id={turn['id']}") as stream:
            assert [event.event for event in stream.iter_sse() if event.data][-1] == "turn-ended"
        assert (following.result(), waiting.result()["state"]) == (b"before\nafter\n", "succeeded")
        assert (fleet.finish(turn)["answer"], fleet.finish(doomed)["state"]) == ("Awake", "cancelled")
        [scheduled] = until(lambda: fleet.everything("/runs", schedule_id=schedule["id"]))
        assert (fleet.finish(scheduled)["state"], fleet.get("/status")["broker_reachable"]) == ("succeeded", False)

        fleet.broker.resume() if how == "pause" else fleet.broker.start()
        assert served_queues(fleet)
        restart_thrice(fleet.broker)
        fleet.broker.flush()
        assert fleet.finish(case.job("true"))["state"] == "succeeded"
        doomed = fleet.reach(case.job("sleep 600"), "running")
        assert fleet.finish(fleet.post(f"/runs/{doomed['id']}/cancel"))["state"] == "cancelled"
        assert served_queues(fleet) and all(role.alive for role in fleet.roles)


@scenario
def test_a_job_that_prints_through_three_kills_and_a_redis_restart_comes_back_byte_for_byte(shared, case):
    """The variable JOB_SECONDS makes it longer, and then needs `--timeout 0`."""
    seconds, copy = float(os.environ.get("JOB_SECONDS", 4)), case.folder / "copy"
    with own_fleet(case, shared.postgres.new_database()) as fleet, ThreadPoolExecutor() as pool:
        worker = case.worker()
        noise = f"until [ -e {case.folder}/gate ]; do head -c $RANDOM /dev/urandom; sleep 0.05; done"
        job = case.job(f"{case.mark('began')}; {noise} | tee {copy}; exit 7")
        following = pool.submit(fleet.output, job, follow=True)
        try:
            case.await_marks()
            for fault in (worker.kill, worker.kill, fleet.broker.restart, worker.kill, case.open):
                time.sleep(seconds / 5)
                printed = copy.stat().st_size
                until(lambda printed=printed: fleet.output(job, offset=printed))
                fault()
                if not worker.alive:
                    fleet.await_worker(worker.start())
        finally:
            case.open()
        ended, printed = fleet.finish(job), copy.read_bytes()
        print(f"{len(printed):,} bytes, from {ended['started_at']} to {ended['finished_at']}")
        assert (ended["exit_code"], ended["attempt"], case.marks) == (7, 1, ["began"])
        assert (fleet.output(job) == printed, following.result() == printed) == (True, True)


@scenario
def test_a_worker_reads_a_new_route_though_redis_refused_its_messages_and_then_its_reads(_, case):
    with own_fleet(case) as fleet, redis.Redis.from_url(fleet.broker.url) as client:
        worker = case.worker()
        until(lambda: client.info("clients")["blocked_clients"] == CONSUMERS)
        client.execute_command("ACL", "SETUSER", "default", "-lpush")
        assert fleet.finish(case.ask("Hello"))["answer"] == "Hello"
        client.execute_command("ACL", "SETUSER", "default", "-@write")  # as a demoted primary does
        until(lambda: fleet.logs().count("has lost the broker") >= 3)
        assert fleet.finish(case.job("true"))["state"] == "succeeded"
        until(lambda: client.info("commandstats").get("cmdstat_rpop", {}).get("rejected_calls", 0) > 6)
        assert fleet.logs().count("has lost the broker") == CONSUMERS, "the consumers start again and again"
        worker.log.write_text("")  # Celery logs the refusal with a traceback
        client.execute_command("ACL", "SETUSER", "default", "+@write")
        assert served_queues(fleet)


@scenario
def test_roles_start_before_their_servers_and_outlast_a_ledger_that_is_down_past_the_grace(_, case):
    with Postgres() as postgres, own_fleet(case, postgres.new_database(), start=False, **BRIEF) as fleet:
        postgres.stop()
        fleet.broker.stop()
        worker = case.worker(wait=False)
        fleet.api(wait=False)
        fleet.scheduler()
        until(lambda: all(role.log.exists() and "Waiting for it" in role.log.read_text() for role in fleet.roles))
        assert [fleet.http.get(fleet.url + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        postgres.start()
        fleet.await_api()
        fleet.await_worker(worker)
        fleet.broker.start()

        plain = case.job(f"{case.mark('plain')}; seq 1 50000; {case.gate()}; seq 50001 100000")
        case.await_marks()
        retryable = case.job(f"{case.mark('$$')}; {case.gate('never')}", retries=1, retry_on=["lost"])
        pid = case.await_marks(2)[1]
        postgres.stop()
        refused = fleet.http.post("/jobs", json={"command": "true"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "The ledger at postgresql://" in refused.json()["detail"]
        until(lambda: not running(pid))
        case.open()
        postgres.start()
        fleet.await_api()
        assert (fleet.finish(plain)["state"], fleet.output(plain)) == ("succeeded", PRINTED)
        pid = case.await_marks(3)[2]
        psutil.Process(int(pid)).parent().kill()  # its keeper
        until(lambda: fleet.show(retryable)["attempt"] == 3)  # the outage did not spend its one retry
        assert case.marks.count("plain") == 1 and all(role.alive for role in fleet.roles)


@scenario
def test_the_ledger_goes_away_during_a_recovery_and_every_run_still_ends(_, case):
    with Postgres() as postgres, own_fleet(case, postgres.new_database()) as fleet:
        worker = case.worker()
        jobs = [case.job(f"{case.mark('$SEAMS_RUN_ID')}; {case.gate()}") for _ in range(3)]
        turns = [
            case.ask(call("bash", command=f"{case.mark('$SEAMS_RUN_ID')}; {case.gate()}"), "Done") for _ in range(3)
        ]
        case.await_marks(6)
        worker.kill()
        worker.environ["SEAMS_CRASH_AT"] = f"after-adopt:{case.folder / 'crashed'}"
        worker.start()
        until(lambda: not worker.alive)
        postgres.stop()
        worker.start()
        case.open()
        until(lambda: "Waiting for it" in worker.log.read_text())
        postgres.start()
        fleet.await_api()
        assert {fleet.finish(run)["state"] for run in jobs + turns} == {"succeeded"}
        assert sorted(case.marks) == sorted(run["id"] for run in jobs + turns)


@scenario
def test_a_ledger_that_hangs_gives_503_keeps_no_role_from_stopping_and_fails_no_job(_, case):
    with Postgres() as postgres, own_fleet(case, postgres.new_database(), **BRIEF) as fleet:
        worker = case.worker(SEAMS_GRACE="60s")
        job = case.job(f"{case.mark('job')}; {case.gate()}; echo over")
        case.await_marks()
        postgres.pause()
        with ThreadPoolExecutor() as pool:
            stopping = pool.submit(worker.stop)
            answers = pool.map(lambda path: fleet.http.get(path, timeout=20), ["/runs", f"{fleet.url}/readyz"])
            assert [answer.status_code for answer in answers] == [503, 503]
            stopping.result()
        worker.start()
        postgres.resume()
        case.open()
        assert (fleet.finish(job)["stdout"]["preview"], case.marks) == ("over\n", ["job"])


@scenario
def test_when_two_commits_in_three_lose_their_answer_nothing_is_done_twice(shared, case):
    ledger_url, commits = shared.postgres.new_database(), count(1)
    with own_fleet(case, ledger_url) as fleet, CommitProxy(ledger_url) as proxy:
        worker = case.worker(SEAMS_LEDGER_URL=proxy.url, SEAMS_GRACE="2s")
        proxy.loses = lambda sent: b"run_" in sent and next(commits) % 3 and proxy.lost < 40
        jobs = [case.job(f"{case.mark('$SEAMS_RUN_ID')}; seq 1 100000") for _ in range(4)]
        steps = [call("bash", command=case.mark(f"$SEAMS_RUN_ID {step}")) for step in (1, 2)]
        turns = [case.ask(steps[0], call("sleep", seconds=0.1), steps[1], "Done") for _ in range(2)]
        assert {(fleet.finish(run)["state"], fleet.show(run)["attempt"]) for run in jobs + turns} == {("succeeded", 1)}
        assert {fleet.output(job) for job in jobs} == {PRINTED}
        assert (len(case.marks), len(set(case.marks)), proxy.lost > 10) == (8, 8, True)
        assert [len(fleet.events(turn, "tool-result")) for turn in turns] == [3, 3]
        until(lambda: not left_by(worker))


@scenario
def test_a_process_that_stops_amid_a_batch_of_statements_loses_its_locks(shared, case):
    ledger_url = shared.postgres.new_database()
    with own_fleet(case, ledger_url, **BRIEF) as fleet:
        job = case.job("true")
        with closing(psycopg.connect(ledger_url, application_name="seams", autocommit=True)) as stopped:
            stopped.execute("BEGIN")
            stopped.pgconn.enter_pipeline_mode()
            stopped.pgconn.send_query_params(b"UPDATE runs SET priority = 1", None)
            stopped.pgconn.send_flush_request()
            stopped.pgconn.flush()
            assert stopped.pgconn.get_result().command_tuples == 1
            case.worker()
            assert (fleet.finish(job, timeout=30)["state"], fleet.show(job)["priority"]) == ("succeeded", 0)
        until(lambda: "stopped in the middle of a transaction" in fleet.logs())


@scenario
def test_a_process_that_stops_after_a_batch_of_statements_holds_up_no_takeover(shared, case):
    ledger_url = shared.postgres.new_database()
    with own_fleet(case, ledger_url, **BRIEF) as fleet:
        worker, job = case.worker(SEAMS_LEASE="4s"), case.job(f"{case.mark('job')}; {case.gate()}")
        case.await_marks()
        worker.kill()
        with closing(psycopg.connect(ledger_url, application_name="seams", autocommit=True)) as stopped:
            stopped.execute("BEGIN; SET idle_in_transaction_session_timeout = '3s'; UPDATE workers SET draining = true")
            stopped.pgconn.send_flush_request()  # as psycopg ends a batch whose results are not yet in
            stopped.pgconn.flush()
            fleet.reach(job, "waiting", "worker-lost")


@scenario
def test_a_process_that_is_paused_in_a_sqlite_write_gives_503_and_then_all_goes_on(_, case):
    with own_fleet(case, **BRIEF) as fleet:
        case.worker()
        job = case.job(f"{case.mark('job')}; {case.gate()}; echo over")
        case.await_marks()
        with closing(sqlite3.connect(fleet.folder / "ledger.db", timeout=30)) as writer, ThreadPoolExecutor(12) as pool:
            writer.execute("BEGIN IMMEDIATE")
            case.open()
            answers = pool.map(lambda _: fleet.http.post("/jobs", json={"command": "true"}, timeout=25), range(12))
            assert {answer.status_code for answer in answers} == {503}
        assert (fleet.finish(job)["stdout"]["preview"], case.marks) == ("over\n", ["job"])


@scenario
def test_sigterm_in_mid_claim_hands_the_job_back_unstarted(_, case):
    with own_fleet(case, start=False, SEAMS_LEASE="60s") as fleet, redis.Redis.from_url(fleet.broker.url) as client:
        fleet.api()
        worker = case.worker()
        until(lambda: client.info("clients")["blocked_clients"] == CONSUMERS)
        worker.pause()
        job = fleet.job(case.mark("job"))
        with closing(sqlite3.connect(fleet.folder / "ledger.db", timeout=30)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            worker.resume()
            until(lambda: client.info("clients")["blocked_clients"] == CONSUMERS - 1)
            worker.signal(signal.SIGTERM)
            until(lambda: not client.pubsub_channels("seams:worker:*"))
        worker.stop()
        handed_back = fleet.show(job)
        assert (worker.process.exitcode, handed_back["reason"], case.marks) == (0, "no-worker", [])
        worker.start()
        assert (fleet.finish(job)["attempt"], case.marks) == (1, ["job"])


@scenario
def test_output_waits_on_the_worker_while_the_spill_store_fails(_, case):
    with own_fleet(case, SEAMS_LEASE="4s") as fleet:
        worker, spills = case.worker(), fleet.folder / "spills"
        spills.rename(kept := fleet.folder / "kept")
        spills.touch()
        going = case.job(f"seq 1 100000; {case.gate()}")
        turn = case.ask(call("bash", command="seq 1 100000"), "Done")
        listing = {"run": "for n in $(seq 5); do printf '%s%5000s\\n' $n; done"}
        flow = fleet.post("/workflows", steps={"list": listing, "each": {"run": "true", "for_each": {"from": "list"}}})
        until(lambda: "waits for output of list" in fleet.get(f"/runs/{flow['id']}/why")["summary"])
        ended = fleet.finish(case.job("seq 1 100000"))
        assert (ended["state"], ended["unsent"], "The spill store at" in ended["error"]) == ("succeeded", True, True)
        assert ended["stdout"]["preview"].endswith("\n100000\n")
        assert fleet.finish(turn)["answer"] == "Done"
        assert "The spill store failed" in fleet.events(turn, "tool-result")[0]["data"]["text"]
        assert fleet.http.get(f"/runs/{ended['id']}/output").status_code == 503
        spills.unlink()
        kept.rename(spills)
        case.open()
        until(lambda: not fleet.show(ended)["unsent"])
        assert (fleet.finish(going)["error"], fleet.show(ended)["error"]) == (None, None)
        assert fleet.output(going) == fleet.output(ended) == PRINTED
        assert fleet.finish(flow)["state"] == "succeeded"
        assert [run["item"] for run in fleet.everything("/runs", parent_id=flow["id"], name="each")] == [*"54321"]
        until(lambda: not left_by(worker))


@scenario
def test_a_wait_that_outlasts_its_api_is_told_to_try_again(_, case):
    with own_fleet(case, start=False) as fleet:
        api, waiting = fleet.api(), HTTPConnection("127.0.0.1", fleet.port)
        with closing(waiting):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            waiting.request("GET", f"/api/v1/runs/{(job := case.job('true'))['id']}?wait=60", headers=headers)
            fleet.show(job)  # by its answer, the API has read the earlier request too
            api.stop()
            assert waiting.getresponse().status == 503


@scenario
def test_a_full_disk_under_the_whole_service_gives_503_and_a_cut_output_and_then_all_goes_on(_, case):
    with own_fleet(case, start=False, SEAMS_DISK_FLOOR="1") as fleet, ExitStack() as stack:
        (disk := case.folder / "disk").mkdir()
        small = [program("bwrap"), "--dev-bind", "/", "/", "--die-with-parent", "--size", "8000000", "--tmpfs", disk]
        environ = {name: value for name, value in fleet.environ.items() if not name.endswith("_URL")}
        log = stack.enter_context((case.folder / "log").open("w"))
        up = [*small, *SEAMS, "up", "--port", str(fleet.port)]
        service = subprocess.Popen(up, env=environ | {"SEAMS_HOME": str(disk)}, stdout=log, stderr=log)
        stack.callback(service.wait)
        stack.callback(service.kill)
        until(lambda: "Seams is up" in (case.folder / "log").read_text(), timeout=90)
        filler = f"cat /dev/zero > {disk}/filler; seq 1 100000; {case.mark('full')}; {case.gate()}; rm {disk}/filler"
        job = fleet.job(filler)
        case.await_marks()
        refused = until(lambda: (answer := fleet.http.post("/jobs", json={"command": "true"})).is_error and answer)
        assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (503, True)
        case.open()
        ended = fleet.finish(job)
        assert (ended["state"], "keeps only its head and tail" in ended["error"]) == ("succeeded", True)
        assert fleet.output(job).endswith(b"\n100000\n") and b"No space left on device" in fleet.output(job)
        assert (fleet.finish(fleet.job("echo fine"))["stdout"]["preview"], case.marks) == ("fine\n", ["full"])
