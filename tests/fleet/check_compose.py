"""docker-compose.yml, run by Compose on Podman, with the built image and stand-ins for the servers' images."""

import json
import os
import secrets
import subprocess
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from fleet.engine import CACHE, ENVIRON, ROOT, STAND_INS, image, podman, run, seams_image
from support.command_line import CommandLine
from support.servers import free_port, program
from support.waiting import until

FUNCTIONS = """
import os
from seams import Client, Flow, task, workflow

@task
def who() -> int:
    open("written", "w").close()
    return os.getuid()

@workflow
def both(flow: Flow) -> list[int]:
    return [os.getuid(), flow.call(who).result()]

if __name__ == "__main__":
    print(Client().workflow(both, {}).result())
"""


@contextmanager
def docker_api():
    """Podman leaves health checks to systemd's timers, so they are run from here."""
    socket, over = CACHE / "docker.sock", threading.Event()

    def check_health():
        while not over.wait(2):
            for id in podman("ps", "--quiet").stdout.split():
                podman("healthcheck", "run", id, check=False)

    socket.unlink(missing_ok=True)
    command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
    with subprocess.Popen(command, env=ENVIRON, stderr=subprocess.DEVNULL) as service:
        (checking := threading.Thread(target=check_health)).start()
        try:
            until(socket.exists)
            yield f"unix://{socket}"
        finally:
            over.set()
            checking.join()
            service.terminate()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for stage in STAND_INS:
        image(stage)
    for role in ("api", "scheduler", "worker"):
        podman("tag", seams_image(), f"docker.io/library/seams-{role}")
    names = ("SEAMS_TOKEN", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "S3_SECRET_KEY")
    environ = {name: secrets.token_hex(16) for name in names} | {"SEAMS_PORT": str(free_port())}
    with docker_api() as host:

        def compose(*arguments):
            command = [program("docker-compose"), "--env-file", os.devnull, *arguments]
            return run(*command, cwd=ROOT, env=environ | {"DOCKER_HOST": host}, timeout=300).stdout

        try:
            compose("up", "--no-build", "--wait", "--scale", "worker=2")
            client = {"SEAMS_URL": f"http://127.0.0.1:{environ['SEAMS_PORT']}", "SEAMS_TOKEN": environ["SEAMS_TOKEN"]}
            yield SimpleNamespace(compose=compose, seams=CommandLine(tmp_path_factory.mktemp("client"), **client))
            assert "Traceback" not in compose("logs", "api", "scheduler", "worker")
        finally:
            print(compose("logs", "--tail", "15"))
            compose("down", "--volumes", "--timeout", "1")


def test_long_output_crosses_the_network_and_s3(site):
    assert site.seams("run", "--", "seq", "300000").stdout.split() == [str(each) for each in range(1, 300_001)]
    assert site.seams.json("status")["workers"] == 2


def test_a_job_cannot_read_what_its_worker_holds(site):
    command = "id -un; ls /var/lib/seams-worker 2>&1; cat /proc/[0-9]*/environ 2>/dev/null | grep -ac postgresq[l]://"
    user, home, found = site.seams("run", "--", "sh", "-c", command, code=1).stdout.splitlines()
    assert (user, "Permission denied" in home, found) == ("seams", True, "0")


def test_functions_run_as_the_job_user(site):
    (script := site.seams.folder / "functions.py").write_text(FUNCTIONS)
    assert run(ROOT / ".venv/bin/python", script, env=site.seams.environ, timeout=90).stdout == "[10001, 10001]\n"


def test_a_stopped_worker_finishes_its_job_and_another_finds_the_workspace(site):
    seams = site.seams
    job = seams.id("run", "--detach", "--workspace", "kept", "--", "sh", "-c", "sleep 8; hostname > first")
    worker = until(lambda: seams.json("show", job)["worker"])
    podman("stop", "--time=60", worker)
    assert [seams.json("show", job)[name] for name in ("state", "attempt")] == ["succeeded", 1]
    first, second = seams("run", "--workspace", "kept", "--", "cat", "first", "/etc/hostname").stdout.split()
    assert first == worker != second


def test_redis_is_replaced_at_another_address_under_the_same_name(site):
    def address():
        [found] = json.loads(podman("inspect", site.compose("ps", "--quiet", "redis").strip()).stdout)
        return found["NetworkSettings"]["Networks"]["seams_default"]["IPAddress"]

    before = address()
    site.compose("up", "--no-build", "--wait", "--force-recreate", "--no-deps", "redis")
    assert address() != before
    until(lambda: site.seams.json("status")["broker_reachable"])
    until(lambda: "cmd=brpop" in podman("exec", "seams-redis-1", "redis-cli", "client", "list").stdout)
    assert site.seams("run", "--", "echo", "again").stdout == "again\n"


def test_everything_is_there_after_all_containers_were_replaced(site):
    job = site.seams.id("run", "--detach", "--workspace", "lasting", "--", "sh", "-c", "seq 100000 | tee numbers")
    site.seams("wait", job)
    site.compose("down")
    site.compose("up", "--no-build", "--wait")
    assert len(site.seams("logs", job).stdout.split()) == 100_000
    assert site.seams("run", "--workspace", "lasting", "--", "tail", "-1", "numbers").stdout == "100000\n"
