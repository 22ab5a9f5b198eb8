"""The keeper, under real signals to its client and to itself."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

import psutil
import pytest
from support.waiting import until_async

from seams.shell.conformance import Sleep, read_all, shell_tree
from seams.subprocess.definition import Outcome, ProcessError, ProcessSpec, Subprocess, TooLate
from seams.subprocess.providers import keeper_link
from seams.subprocess.providers.keeper import KeeperClient

pytestmark = pytest.mark.anyio

CLIENT = """
import asyncio, os, sys
from datetime import timedelta
from pathlib import Path
from seams.subprocess.definition import ProcessSpec
from seams.subprocess.providers.keeper import KeeperClient

async def main(folder, commands):
    client = KeeperClient(folder, {"lease": 1, "grace": 1, "cap": 10**9, "floor": 0})
    for key, (line, lifetime, timeout) in commands.items():
        timeout = timeout and timedelta(seconds=timeout)
        await client.start(ProcessSpec(("bash", "-c", line), Path.cwd(), os.environ, b"", timeout, key, lifetime))
    await client.confirm(commands)
    print(flush=True)
    for _ in range(600):
        await client.confirm(commands)
        await asyncio.sleep(0.1)

asyncio.run(main(Path(sys.argv[1]), eval(sys.argv[2])))
"""


@pytest.fixture
def home(tmp_path):
    """Deeper than a socket's path can be."""
    return tmp_path / ("deep" * 30)


def folder(home):
    return home / "workers/tester/keeper"


def keepers(home):
    return [
        each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[-1] == str(folder(home))
    ]


def bash(line, **fields):
    return ProcessSpec(("bash", "-c", line), "/", {"PATH": os.environ["PATH"], "HUSH": "never on disk"}, **fields)


@contextmanager
def client(home, **commands):
    home.mkdir()
    argv = [sys.executable, "-c", CLIENT, folder(home), repr(commands)]
    with subprocess.Popen(argv, cwd=home, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


async def outcomes(ctx, *keys):
    return [await (await ctx[Subprocess].attach(key)).wait() for key in keys]


async def test_each_lifetime_holds_after_the_worker_is_killed(home):
    gated = "echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 7"
    commands = {each: (str(Sleep()), each, None) for each in ("foreground", "confirmed")}
    with client(home, **commands, late=(str(Sleep()), "detached", 1), job=(gated, "detached", None)):
        pass
    (home / "go").touch()
    await until_async(lambda: not keepers(home))
    async with shell_tree(home, []) as ctx:
        abandoned = Outcome(signal=signal.SIGTERM, unconfirmed=True)
        expected = [abandoned, abandoned, Outcome(signal=signal.SIGTERM, timed_out=True), Outcome(7)]
        assert await outcomes(ctx, "foreground", "confirmed", "late", "job") == expected
        again = await ctx[Subprocess].start(bash("echo twice", key="job"))
        assert await read_all(again) == b"before\nafter\n"
        await again.discard()
        assert sorted(await ctx[Subprocess].handles()) == ["confirmed", "foreground", "late"]
        assert await ctx[Subprocess].attach("job") is None
    await until_async(lambda: not keepers(home))


async def test_a_stopped_worker_loses_its_commands_and_holds_up_no_job(home):
    sleep = Sleep()
    flood = "until [ -e go ]; do sleep 0.02; done; seq 1000000; touch done"
    commands = {each: (str(sleep), each, None) for each in ("foreground", "confirmed")}
    with client(
        home, **commands, leases=("sleep 1.5; touch outlived", "confirmed", None), job=(flood, "detached", None)
    ) as worker:
        await until_async((home / "outlived").exists)
        assert sleep.running() == 2
        worker.send_signal(signal.SIGSTOP)
        (home / "go").touch()
        await until_async(lambda: not sleep.running() and (home / "done").exists())
    await until_async(lambda: not keepers(home))


async def test_a_dead_keeper_is_replaced_and_what_it_ran_is_killed_and_lost(home):
    sleep = Sleep()
    async with shell_tree(home, []) as ctx:
        process = await ctx[Subprocess].start(bash(f"echo so far; (set -m; {sleep} &); {sleep}"))
        await until_async(lambda: sleep.running() == 2)
        assert (await process.read()).data == b"so far\n"
        assert not any(b"never on disk" in each.read_bytes() for each in home.rglob("*") if each.is_file())
        keepers(home)[0].kill()
        assert (await process.wait(), await process.read(), sleep.running()) == (Outcome(lost=True), None, 0)
        assert await (await ctx[Subprocess].start(bash("exit 2"))).wait() == Outcome(2)
    assert list((folder(home) / "spool").iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="setsid is missing")
async def test_a_daemon_does_not_outlive_its_command_and_other_commands_are_spared(home):
    daemon, other = Sleep(), Sleep()
    async with shell_tree(home, []) as ctx:
        await ctx[Subprocess].start(bash(str(other)))
        process = await ctx[Subprocess].start(bash(f"(setsid env -i {daemon} >/dev/null 2>&1 &)"))
        assert (await process.wait(), daemon.running(), other.running()) == (Outcome(0), 0, 1)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGPIPE])
async def test_a_command_does_not_ignore_the_signals_that_its_worker_does(home, request, number):
    request.addfinalizer(partial(signal.signal, number, signal.signal(number, signal.SIG_IGN)))
    async with shell_tree(home, []) as ctx:
        process = await ctx[Subprocess].start(bash(f"kill -{number:d} $$"))
        assert await process.wait() == Outcome(signal=number)


@pytest.mark.parametrize(("setting", "value"), [("output_cap", 200_000), ("disk_floor", 2**60)])
async def test_output_past_a_limit_keeps_its_head_and_tail(home, setting, value):
    whole = "".join(f"{n}\n" for n in range(1, 600_001)).encode()
    async with shell_tree(home, [], **{setting: value}) as ctx:
        process = await ctx[Subprocess].start(bash("seq -f %.0f 600000"))
        head, _, rest = (await read_all(process)).partition(b"\n[seams: ")
        note, _, tail = rest.partition(b"]\n")
        assert await process.wait() == Outcome(0, cut=True)
    assert head and tail and whole.startswith(head) and whole.endswith(tail)
    assert len(head) + int(note.split()[0]) + len(tail) == len(whole)
    assert setting.upper().encode() in note


async def test_a_start_that_fails_or_is_cancelled_leaves_nothing(home):
    sleep = Sleep()
    async with shell_tree(home, []) as ctx:
        for spec in (ProcessSpec(("no-such-program",), home), bash("\0"), bash("true", key="../up")):
            with pytest.raises(ProcessError):
                await ctx[Subprocess].start(spec)
        starting = asyncio.create_task(ctx[Subprocess].start(bash(str(sleep), timeout=timedelta(seconds=60))))
        await asyncio.sleep(0)
        starting.cancel()
        await asyncio.wait([starting])
        assert await ctx[Subprocess].handles() == []
        await until_async(lambda: not sleep.running())


async def test_a_start_that_was_held_up_starts_nothing_but_finds_what_has_started(home):
    async with shell_tree(home, []) as ctx:
        late = partial(bash, "true", key="job", start_by=time.monotonic())
        with pytest.raises(TooLate):
            await ctx[Subprocess].start(late())
        assert await ctx[Subprocess].handles() == []
        await (await ctx[Subprocess].start(late(start_by=time.monotonic() + 60))).wait()
        assert (await (await ctx[Subprocess].start(late())).wait()).exit_code == 0


async def test_after_a_crash_of_the_host_a_missing_record_proves_nothing(home):
    folder(home).mkdir(parents=True)
    (folder(home) / "boot").write_text("an earlier boot")
    async with shell_tree(home, []) as ctx:
        assert await outcomes(ctx, "job") == [Outcome(lost=True)]


async def test_a_keeper_that_does_not_mask_is_replaced_once_it_holds_nothing(tmp_path, monkeypatch):
    older = (
        "from seams.keeper.server import Keeper; answer = Keeper._answer; "
        "Keeper._answer = lambda *call: {**answer(*call[:2], {**call[2], 'masks': None}), 'masks': None}; main("
    )
    client = KeeperClient(tmp_path, {"lease": 60, "grace": 60, "cap": 10**9, "floor": 0})
    spec = ProcessSpec(("echo", "hidden"), tmp_path, os.environ, masks=(b"hidden",))
    with monkeypatch.context() as patched:
        patched.setattr(keeper_link, "_KEEPER", keeper_link._KEEPER.replace("main(", older))
        first = await client.start(spec)
    assert (len(await client.handles()), first.masked, (await first.read()).data) == (1, False, b"hidden\n")
    await first.discard()
    assert await client.handles() == []
    second = await client.start(spec)
    assert (second.masked, (await second.read()).data) == (True, b"***\n")
    await client.close()


async def test_a_frozen_keeper_is_named_and_never_starts_what_was_given_up(home, monkeypatch):
    async with shell_tree(home, []) as ctx:
        earlier = await ctx[Subprocess].start(bash(f"until [ -e {home}/go ]; do sleep 0.02; done", key="earlier"))
        [keeper] = await until_async(lambda: len(found := keepers(home)) == 1 and found)
        keeper.suspend()
        try:
            await until_async(lambda: keeper.status() == psutil.STATUS_STOPPED)
            with monkeypatch.context() as patch:
                patch.setattr(keeper_link, "SILENT_SECONDS", 0)
                with pytest.raises(ProcessError, match=rf"process {keeper.pid}\) has not answered"):
                    await ctx[Subprocess].start(bash(f"trap '' TERM; touch {home}/began", key="late"))
            await asyncio.sleep(0)  # its discard goes out
        finally:
            keeper.resume()
        assert await ctx[Subprocess].handles() == ["earlier"]
        assert not list((folder(home) / "spool").glob("late*"))
        (home / "go").touch()
        assert await earlier.wait() == Outcome(0)
        assert not (home / "began").exists()
