"""The service that `seams up` runs, and that the first command starts."""

import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.command_line import CommandLine, ForkedCommandLine
from support.servers import free_port
from support.waiting import until


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def roles(seams):
    """The supervisor's children, but for the shell that guards them."""
    return [each for each in psutil.Process(seams.service()["pid"]).children() if each.cmdline()[0] != "/bin/sh"]


@pytest.fixture
def seams(request, tmp_path):
    with getattr(request, "param", ForkedCommandLine)(tmp_path) as command_line:
        yield command_line


@pytest.mark.parametrize("seams", [CommandLine], indirect=True)
def test_two_first_commands_on_a_machine_with_no_redis_share_one_service_that_heals(seams, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("bash", "seq", "tail"):
        (programs / name).symlink_to(shutil.which(name))
    seams.environ |= {"PATH": str(programs), "PWD": str(seams.folder)}
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: seams("run", "--", "seq 1 300000 | tail -n 2"), range(2)))
    assert [result.stdout for result in results] == ["299999\n300000\n"] * 2
    assert sorted(result.stderr.count("Started the local service") for result in results) == [0, 1]

    before = roles(seams)
    assert len(before) == 4
    assert not any("redis-server" in each.name() for each in before)
    assert all(each.cwd() == str(seams.home) and "PWD" not in each.environ() for each in before)

    for role in before:
        role.kill()
    assert seams("run", "--", "echo again").stdout == "again\n"
    until(lambda: len(alive(roles(seams))) == 4)


def test_a_job_is_adopted_across_down_and_up_and_its_follower_misses_nothing(seams):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        started = seams("up", "--detach", "--workers", "2", "--port", port)
    assert f"Port {port} is taken" in started.stderr and seams.service()["url"] in started.stdout
    assert sorted(worker["name"] for worker in seams.json("workers")["items"]) == ["local", "local-2"]
    assert "already up" in seams("up", code=1).stderr

    with seams.start("run", "--", "echo before; until [ -e go ]; do sleep 0.05; done; echo after; exit 3") as follower:
        assert follower.stdout.readline() == "before\n"
        processes = roles(seams)
        assert "1 job running" in seams("down").stdout
        assert not alive(processes)
        assert "seams up" in seams("status", code=1).stderr
        (seams.folder / "go").touch()
        seams("up", "--detach", "--workers", "2", "--port", "0")
        assert follower.stdout.read() == "after\n"
        assert follower.wait() == 3

    processes = roles(seams)
    os.kill(seams.service()["pid"], signal.SIGKILL)
    until(lambda: not alive(processes))


def test_up_in_the_foreground_takes_new_settings_and_ends_on_ctrl_c(seams):
    seams.environ |= {"SEAMS_MODEL": "inherited", "SEAMS_MODEL_URL": f"http://127.0.0.1:{free_port()}/v1"}

    def model():
        [worker] = seams.json("workers")["items"]
        return worker["agents"][0]["model"]

    with seams.start("up", "--port", "0") as up:
        assert "Seams is up" in up.stdout.readline()
        saved = seams("config", "set", "model", "chosen")
        assert "Restarted the local workers" in saved.stdout and "This shell has another SEAMS_MODEL" in saved.stderr
        assert model() == "chosen"

        (seams.folder / "broken.yml").write_text("- {id: x, plugin: no-such-plugin}\n")
        assert "Nothing was changed" in seams("config", "set", "config", "broken.yml", code=1).stderr
        assert "SEAMS_CONFIG" not in (seams.home / ".env").read_text()
        assert seams("run", "--", "echo still here").stdout == "still here\n"

        processes = roles(seams)
        up.send_signal(signal.SIGINT)
        assert up.wait() == 0
        assert not alive(processes)


def test_a_broken_composition_or_setting_is_one_message_and_leaves_nothing_running(seams):
    refused = seams("run", "--", "true", env={"SEAMS_LEASE": "soon"}, code=125).stderr
    assert "SEAMS_LEASE" in refused and len(refused.splitlines()) == 1

    (seams.home / "seams.yml").write_text("- {id: greet, plugin: no-such-plugin}\n")
    refused = seams("up", "--detach", "--port", "0", code=1).stderr
    assert "seams.yml:1" in refused and "no-such-plugin" in refused and len(refused.splitlines()) == 1
    until(lambda: not seams.processes())
