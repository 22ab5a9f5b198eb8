"""The compose file. No Docker engine is needed: its commands, settings and health checks run as local processes."""

import json
import os
import re
import secrets
import signal
import subprocess
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from support.command_line import CommandLine
from support.fleet import TOKEN, Fleet
from support.scenarios import LEAN
from support.servers import S3, Redis, Server, free_port, program
from support.waiting import until

ROOT = Path(__file__).parents[2]
SECRETS = {name: secrets.token_hex(16) for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "S3_SECRET_KEY")}
SECRETS |= {"SEAMS_TOKEN": TOKEN}


def configure(variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = configure(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    done = configure({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode and missing in done.stderr


def test_only_the_api_is_published_and_what_must_last_is_on_volumes(services):
    ports = [
        (name, port["host_ip"], port["target"]) for name, each in services.items() for port in each.get("ports", ())
    ]
    assert ports == [("api", "127.0.0.1", 7326)]
    assert {name for name, each in services.items() if each.get("volumes")} == {"postgres", "s3", "s3-relay", "worker"}
    assert all(each["healthcheck"]["test"] for each in services.values())
    assert not {"container_name", "hostname"} & services["worker"].keys()
    assert [name for name, each in services.items() if TOKEN in json.dumps(each)] == ["api"]


def test_the_image_has_every_folder_of_the_package_and_does_not_run_as_root():
    text, project = (ROOT / "Dockerfile").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {name for line in re.findall(r"^COPY (?!--from)(.*) \S+$", text, re.M) for name in line.split()}
    assert copied >= {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    assert int(re.findall(r"^USER (.*)$", text.rpartition("\nFROM ")[2], re.M)[-1]) > 0


class ComposedRedis(Redis):
    def __init__(self, service):
        super().__init__()
        self._arguments = service["command"][1:]

    def command(self):
        return [self.program, *self._arguments, "--bind", "127.0.0.1", "--port", str(self.port)]

    def ready(self):
        with suppress(OSError):
            return b"NOAUTH" in self._ask("PING")


class ComposedS3(S3):
    """With the fixture's own addresses and folders, but the file's credentials, and no bucket."""

    def __init__(self, service):
        super().__init__()
        self._arguments = service["command"]
        self.options["env"] |= service["environment"]

    def command(self):
        return [self.program, *self._arguments, *(each for each in super().command()[2:] if "s3.config" not in each)]

    def ready(self):
        self.bucket = "another"
        return super().ready()


class ComposedRelay(Server):
    def __init__(self, service, s3):
        self.program = program("socat")
        super().__init__()
        self.port, self._arguments, self._data = free_port(), service["command"], s3.folder

    def command(self):
        here = f"{self.port},bind=127.0.0.1"
        arguments = [
            each.replace("8333,bind=0.0.0.0", here).replace("/data", str(self._data)) for each in self._arguments
        ]
        assert here in arguments[0]
        return [self.program, *arguments]

    def ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{self.port}/status", trust_env=False).is_success


@pytest.fixture(scope="module")
def fleet(services, tmp_path_factory, postgres):
    folder, port = tmp_path_factory.mktemp("compose"), free_port()
    (folder / "workspaces").mkdir()
    with ExitStack() as stack:
        redis, s3 = (
            stack.enter_context(ComposedRedis(services["redis"])),
            stack.enter_context(ComposedS3(services["s3"])),
        )
        relay = stack.enter_context(ComposedRelay(services["s3-relay"], s3))
        fleet = stack.enter_context(Fleet(folder, "", "", composition=LEAN))
        here = {
            "postgres:5432/seams": postgres.new_database().partition("@")[2],
            "redis:6379": f"127.0.0.1:{redis.port}",
            "6379": str(redis.port),
            "s3:8333": f"127.0.0.1:{relay.port}",
            "8333": str(s3.ports["s3.port"]),
            "0.0.0.0": "127.0.0.1",
            "7326": str(fleet.port),
            "/workspaces": str(folder / "workspaces"),
            "$$": "$",
        }

        def local(text):
            return re.sub(
                "|".join(rf"(?<![0-9a-f]{{3}}){re.escape(each)}" for each in here), lambda m: here[m[0]], text
            )

        def start(name, service, *flags):
            settings = {variable: local(value) for variable, value in services[service]["environment"].items()}
            settings.pop("SEAMS_HOME", None)
            command = [word for word in services[service]["command"] if word not in ("--job-user", "seams")]
            return fleet.start(name, *map(local, command), *flags, **settings)

        def healthy(service, environ):
            form, *check = map(local, services[service]["healthcheck"]["test"])
            return not subprocess.run(check, shell=form == "CMD-SHELL", env=environ, capture_output=True).returncode

        fleet.environ = {name: fleet.environ[name] for name in ("PATH", "SEAMS_CONFIG")}
        fleet.s3, fleet.relay, fleet.second_port, fleet.healthy = s3, relay, port, healthy
        fleet.apis = [start("api", "api"), start("api-2", "api", "--port", port)]
        for number in (1, 2):
            start(f"scheduler-{number}", "scheduler")
        fleet.workers = [start(f"worker-{number}", "worker", "--name", f"worker-{number}") for number in (1, 2)]
        fleet.await_api()
        fleet.await_api(port)
        for worker in fleet.workers:
            fleet.await_worker(worker)
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def test_the_health_checks_pass_for_live_processes_only(fleet, services, tmp_path):
    for role in fleet.roles:
        until(lambda role=role: fleet.healthy(role.name.partition("-")[0], role.environ))
    assert fleet.healthy("redis", fleet.environ | services["redis"]["environment"])
    assert not fleet.healthy("redis", fleet.environ)
    (tmp_path / "heartbeat").touch()
    os.utime(tmp_path / "heartbeat", (0, 0))
    assert not fleet.healthy("worker", fleet.environ | {"SEAMS_HOME": str(tmp_path)})


def test_of_all_that_seaweedfs_serves_only_s3_is_on_the_network(fleet, services):
    store, relay = services["s3"], services["s3-relay"]
    assert (store["network_mode"], relay["networks"]["default"]["aliases"]) == ("none", ["s3"])
    assert f"-s3.localSocket={relay['command'][1].removeprefix('UNIX-CONNECT:')}" in store["command"]
    assert not [flag for flag in store["command"] if "bind" in flag] and "-ip=127.0.0.1" in store["command"]
    assert [(each["source"], each["target"]) for each in store["volumes"] + relay["volumes"]] == [
        ("spills", "/data")
    ] * 2
    sockets = psutil.Process(fleet.relay.process.pid).net_connections()
    assert [each.laddr.port for each in sockets if each.status == "LISTEN"] == [fleet.relay.port]


def test_logs_follow_a_job_through_s3_and_an_api_that_shares_no_disk_and_is_killed(fleet, tmp_path):
    command = f"seq 1 200000; until [ -e {tmp_path}/gate ]; do sleep 0.1; done; seq 200001 400000; exit 3"
    job, url = fleet.job(command), f"http://127.0.0.1:{fleet.second_port}"
    with CommandLine(tmp_path, SEAMS_URL=url, SEAMS_TOKEN=TOKEN).start("logs", "-f", job["id"]) as following:
        lines = [following.stdout.readline() for _ in range(200_000)]
        fleet.apis[1].kill()
        (tmp_path / "gate").touch()
        fleet.apis[1].start()
        assert lines + following.stdout.readlines() == [f"{number}\n" for number in range(1, 400_001)]
    spill = fleet.finish(job)["stdout"]["locator"].removeprefix("spill://")
    assert fleet.http.get(f"/spills/{spill}", params={"lines": "300000:300000"}).text == "300000\n"
    assert not [path for role in fleet.roles for path in role.home.rglob(f"*{spill}*")]
    filer = f"http://127.0.0.1:{fleet.s3.ports['filer.port']}/buckets/seams/spills/{spill}/"
    assert httpx.get(filer, headers={"Accept": "application/json"}, trust_env=False).json()["Entries"]
    assert httpx.get(f"http://127.0.0.1:{fleet.relay.port}/seams/", trust_env=False).status_code == 403


def test_a_worker_that_is_stopped_lets_its_job_finish_first(fleet, tmp_path):
    job = fleet.reach(fleet.job(f"until [ -e {tmp_path}/gate ]; do sleep 0.1; done; echo whole"), "running")
    [worker] = [each for each in fleet.workers if each.name == job["worker"]]
    worker.signal(signal.SIGTERM)
    until(lambda: any(each["draining"] for each in fleet.get("/workers")["items"]))
    assert fleet.finish(fleet.job("true"))["worker"] != worker.name and worker.alive
    (tmp_path / "gate").touch()
    until(lambda: not worker.alive)
    assert (fleet.show(job)["stdout"]["preview"], worker.process.exitcode) == ("whole\n", 0)
    fleet.await_worker(worker.start())


def test_two_schedulers_fire_once_and_replicas_share_their_workspaces(fleet):
    job = {"command": "echo $SEAMS_RUN_ID >> fired", "workspace": "common"}
    schedule = fleet.post("/schedules", every=1, count=2, overlap="allow", catch_up="all", job=job)
    until(lambda: fleet.get(f"/schedules/{schedule['id']}")["state"] == "ended")
    runs = [fleet.finish(run) for run in fleet.everything("/runs", schedule_id=schedule["id"])]
    fleet.post(f"/workers/{runs[0]['worker']}/drain")
    read = fleet.finish(fleet.job("cat fired", workspace="common"))
    assert (len(runs), read["worker"] != runs[0]["worker"]) == (2, True)
    assert sorted(read["stdout"]["preview"].split()) == sorted(run["id"] for run in runs)
