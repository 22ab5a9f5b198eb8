"""Servers and clients that neither answer nor hang up, and peers that say what this release cannot read."""

import json
import os
import resource
import socket
import subprocess
from base64 import b64encode
from contextlib import ExitStack, closing

import psutil
import psycopg
import pytest
import redis
from sqlalchemy import text
from support.command_line import SEAMS
from support.fleet import TOKEN, Fleet
from support.model import ScriptedModel
from support.proxy import SilentProxy
from support.replies import call
from support.scenarios import BRIEF, CONSUMERS, LEAN, command_line, own_fleet, scenario
from support.servers import Redis, free_port, program
from support.waiting import until

from seams.broker import messages
from seams.ledger import Ledger
from seams.ledger.db.compiled import verbatim
from seams.records.routes import PLAIN_JOBS, queue_of


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    """It runs nothing, and only lends the scenarios its folder and its model."""
    with ScriptedModel() as model, Fleet(tmp_path_factory.mktemp("silence"), "", "") as fleet:
        fleet.model, fleet.postgres = model, postgres
        yield fleet


@scenario
def test_every_role_goes_on_after_a_nat_has_forgotten_its_connections(shared, case):
    url = shared.postgres.new_database()
    with (
        SilentProxy(url) as ledger,
        own_fleet(case, ledger.url, start=False, **BRIEF) as fleet,
        SilentProxy(fleet.broker.url) as broker,
        redis.Redis.from_url(fleet.broker.url) as client,
    ):
        fleet.environ |= {"SEAMS_BROKER_URL": broker.url, "SEAMS_GRACE": "60s"}
        fleet.scheduler()
        fleet.api()
        case.worker()
        job = case.job(f"{case.mark('job')}; {case.gate()}; echo over")
        case.await_marks()
        until(lambda: client.info("clients")["blocked_clients"] == CONSUMERS)
        earlier = {each["id"] for each in client.client_list()}
        ledger.forget()
        broker.forget()
        with psycopg.connect(url, autocommit=True) as direct:
            [(then,)] = direct.execute("SELECT date_part('epoch', now())")
            for table in ("workers", "schedulers"):
                query = f"SELECT FROM {table} WHERE expires_at > {then} + 3"
                until(lambda query=query: direct.execute(query).rowcount)
        case.open()
        assert (fleet.finish(job)["stdout"]["preview"], case.marks) == ("over\n", ["job"])

        def consumers_and_listeners():
            new = [each for each in client.client_list() if each["id"] not in earlier]
            return sum(each["cmd"] == "brpop" for each in new), sum(each["sub"] != "0" for each in new)

        until(lambda: consumers_and_listeners() == (CONSUMERS, 3))


@scenario
def test_a_statement_that_is_only_slow_is_not_broken_off(shared, _):
    with closing(Ledger(shared.postgres.new_database(), lease=2)) as ledger:
        tries = []

        def slow(tx):
            tries.append(tx(text("SELECT pg_sleep(1.6)")))
            tx(verbatim("SELECT pg_sleep(1.6)"))

        ledger.write(slow)
        assert len(tries) == 1


@scenario
def test_runs_are_cancelled_while_s3_says_nothing_and_an_api_starts_all_the_same(_, case):
    """Each would take a minute or more, if it waited for the store's own timeout."""
    with own_fleet(case, start=False) as fleet, socket.create_server(("127.0.0.1", free_port())) as silent:
        fleet.api()
        s3 = {"SEAMS_SPILL_URL": "s3://bucket", "AWS_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        s3 |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_REGION": "us-east-1"}
        api = fleet.api("silent-api", port := free_port(), wait=False, **s3)
        case.worker(**s3)
        command = f"seq 100000; seq 100000 >&2; {case.mark('printed')}; sleep 600"
        runs = [case.job(command), case.ask(call("bash", command=command))]
        case.await_marks(2)
        for run in runs:
            fleet.post(f"/runs/{run['id']}/cancel")
        assert [fleet.finish(run, timeout=30)["state"] for run in runs] == ["cancelled"] * 2
        assert fleet.show(runs[0])["unsent"] and "does not answer" in api.log.read_text()
        fleet.await_api(port)


def following(stack, fleet, path, accept="*/*"):
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(30)
    client.connect(("127.0.0.1", fleet.port))
    headers = f"Host: seams\r\nAuthorization: Bearer {TOKEN}\r\nAccept: {accept}"
    client.sendall(f"GET /api/v1{path} HTTP/1.0\r\n{headers}\r\n\r\n".encode())
    return client


@scenario
def test_the_api_serves_more_clients_than_its_soft_limit_and_jobs_get_that_limit(_, case):
    """The limit is so low that the keeper, too, has more files open than a job may."""
    with own_fleet(case, start=False) as fleet, ExitStack() as stack:
        fleet.environ["TEST_OPEN_FILES"] = "64"
        api = fleet.api()
        worker = case.worker("one", "--job-slots", 40)
        jobs = [case.job(f"ulimit -Sn; {case.mark('began')}; exec sleep 600") for _ in range(22)]
        case.await_marks(22)
        last = case.job(f"ulimit -Sn; {case.gate()}")
        clients = [following(stack, fleet, f"/runs/{last['id']}?wait=60") for _ in range(100)]
        case.open()
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
        until(lambda: {fleet.output(job) for job in (jobs[0], last)} == {b"64\n"})
        assert min(psutil.Process(role.pid).rlimit(resource.RLIMIT_NOFILE)[0] for role in (api, worker)) > 64


def celery_message(arguments, keywords):
    message = json.loads(messages.message(messages.JOB, queue_of(PLAIN_JOBS), None))
    return json.dumps(message | {"body": b64encode(json.dumps([arguments, keywords, {}]).encode()).decode()})


@scenario
def test_notices_and_messages_that_cannot_be_read_are_passed_over_and_logged_once(_, case):
    with own_fleet(case, SEAMS_LEASE="60s") as fleet, redis.Redis.from_url(fleet.broker.url) as client:
        worker = case.worker()
        until(lambda: client.info("clients")["blocked_clients"] == CONSUMERS)
        channels = until(lambda: len(found := client.pubsub_channels()) == 7 and found)
        listeners = {each["id"] for each in client.client_list() if each["sub"] != "0" or each["cmd"] == "brpop"}
        odd = [b"\xff", b"{", b"7", b"[7]", b'[["key"]]', b'[[{}, ""]]', b'[["no route or time", ""]]']
        odd += [json.dumps([[json.dumps({"kind": "new-kind"}), "", "one more field"]])]
        unknown = messages.message("seams.new", queue_of(PLAIN_JOBS), None)
        calls = [celery_message([PLAIN_JOBS, "more"], {"more": 1}), celery_message(["no route"], {})]
        for _ in range(3):
            for channel in channels:
                for message in odd:
                    client.publish(channel, message)
            for message in [b"\xff", b"{", b"7", b"{}", unknown, celery_message([{}], {}), *calls]:
                client.lpush(queue_of(PLAIN_JOBS), message)
        until(lambda: not client.llen(queue_of(PLAIN_JOBS)) and "a message in a queue" in worker.log.read_text())

        job = fleet.reach(case.job("echo so far; sleep 600"), "running")
        with client.pubsub(ignore_subscribe_messages=True) as heard:
            heard.subscribe("seams:run")
            fleet.post(f"/runs/{job['id']}/cancel")
            until(lambda: [job["id"], ""] in json.loads((heard.get_message(timeout=1) or {"data": "[]"})["data"]))
        assert listeners <= {each["id"] for each in client.client_list()}, "a task has started afresh"
        for role in fleet.roles:
            said = [line.partition(": ")[2] for line in role.log.read_text().splitlines() if "Passing over" in line]
            assert 0 < len(said) == len(set(said))


class ClusterRedis(Redis):
    def command(self):
        return [*super().command(), "--cluster-enabled", "yes", "--cluster-port", str(free_port())]


@scenario
def test_a_redis_in_cluster_mode_is_named_by_doctor_and_once_by_each_consumer(_, case):
    with own_fleet(case) as fleet, ClusterRedis() as cluster, redis.Redis.from_url(cluster.url) as client:
        client.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
        until(lambda: client.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        worker = case.worker(SEAMS_BROKER_URL=cluster.url)
        settings = {name: value for name, value in fleet.environ.items() if name.startswith("SEAMS_")}
        doctor = command_line(fleet, case, **settings | {"SEAMS_BROKER_URL": cluster.url})("doctor", code=1)
        assert [line for line in doctor.stdout.splitlines() if line.startswith("FAIL broker") and "cluster" in line]
        assert fleet.finish(case.job("true"))["state"] == "succeeded"
        assert worker.log.read_text().count("cluster mode") == CONSUMERS > len(worker.log.read_text().splitlines()) - 3


@scenario(each=["new", "used"])
def test_doctor_fails_on_a_full_disk_and_says_so(_, case, home):
    (disk := case.folder / "disk").mkdir()
    small = [program("bwrap"), "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", disk]
    script = f'echo "{LEAN}" > {disk}/seams.yml; ' + '"$@" > /dev/null; ' * (home == "used")
    command = [*small, "sh", "-c", f'{script}cat /dev/zero > {disk}/filler; "$@"', "sh", *SEAMS, "doctor"]
    done = subprocess.run(command, env=os.environ | {"SEAMS_HOME": str(disk)}, capture_output=True, text=True)
    [found] = [line for line in done.stdout.splitlines() if line.split()[1] == "disk"]
    assert (done.returncode, found[:4], "has 0 B free" in found) == (1, "FAIL", True), done


@scenario
def test_doctor_fails_on_a_ledger_and_a_store_that_can_only_be_read(shared, case):
    url, spills = shared.postgres.new_database(), case.folder / "spills"
    with own_fleet(case, url, start=False, SEAMS_SPILL_URL=str(spills)) as fleet:
        fleet.api().stop()
        with psycopg.connect(url, autocommit=True) as direct:
            direct.execute(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
        command = [program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", spills, spills, *SEAMS, "doctor"]
        environ = fleet.environ | {"SEAMS_HOME": str(case.folder / "home")}
        report = subprocess.run(command, env=environ, capture_output=True, text=True).stdout.lower().splitlines()
        assert [line.split()[1] for line in report if line.startswith("fail") and "read-only" in line] == [
            "ledger",
            "spill",
        ]
