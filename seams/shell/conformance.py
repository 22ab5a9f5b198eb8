"""The tests that every shell provider passes.

    class TestMine(ShellConformance):
        @pytest.fixture
        def row(self):
            return Row("mine", Plugin.of(my_provider))

They find processes by this host's process list, so a provider of another world is tested against this host.
"""

import asyncio
import os
import random
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import psutil
import pytest

from seams.kernel import Context, Kernel, Plugin, Row, Status
from seams.records.options import SandboxMode
from seams.records.runs import Stream
from seams.runtime.home import Home
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.shell.definition import Lifetime, Outcome, Process, Shell, ShellError, ShellResult, Shells, ShellSpec

PATIENCE = 30
SECRET = "open sesame"
_BASE = {
    "secrets": "secrets.providers.local",
    "keeper": "subprocess.providers.keeper",
    "shell-env": "shell.env",
    "shell": "shell.router",
    "bubblewrap": "sandbox.providers.bubblewrap",
}


@asynccontextmanager
async def shell_tree(home: Path, rows: Sequence[Row], **settings: Any) -> AsyncIterator[Context]:
    """A worker's tree of `rows`, over all that a shell provider needs."""
    base = [Row(id, Plugin.of(import_module(f"seams.{module}"))) for id, module in _BASE.items()]
    environ = {**os.environ, "SEAMS_SECRET_PHRASE": SECRET, "AWS_SECRET_ACCESS_KEY": "leak", "SEAMS_TOKEN": "leak"}
    loaded = Settings(home=Home(home).create(), **{"environ": environ, **settings})
    async with Kernel() as kernel:
        kernel.root.provide(Host, Host(loaded, "tester", loaded.home.workers / "tester"))
        for row in (*(each for each in base if each.id not in {row.id for row in rows}), *rows):
            kernel.root.mount(row)
        await kernel.settle()
        assert not [(each.row.id, each.error) for each in kernel.mounted if each.status is not Status.ACTIVE]
        yield kernel.root


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.02)


async def read_until(process: Process, text: bytes) -> bytes:
    seen = b""
    while text not in seen:
        chunk = await asyncio.wait_for(process.read(), PATIENCE)
        assert chunk, f"the output ended with {seen!r}"
        seen += chunk.data
    return seen


async def read_all(process: Process) -> bytes:
    seen = bytearray()
    while chunk := await asyncio.wait_for(process.read(), PATIENCE):
        seen += chunk.data if chunk.stream is Stream.STDOUT else b""
    return bytes(seen)


class Sleep:
    """A `sleep` command that no other test uses."""

    def __init__(self) -> None:
        self._seconds = f"100.{random.SystemRandom().randrange(10**9)}"

    def __str__(self) -> str:
        return f"sleep {self._seconds}"

    def running(self) -> int:
        count = 0
        for pid in psutil.pids():
            with suppress(psutil.Error):
                count += psutil.Process(pid).cmdline()[1:] == [self._seconds]
        return count


@dataclass
class Bench:
    ctx: Context
    shell: Shell
    folder: Path
    line: Callable[[str], str | tuple[str, ...]]

    def spec(self, command: str | tuple[str, ...], **fields: Any) -> ShellSpec:
        command = self.line(command) if isinstance(command, str) else command
        mode = self.shell.facts.sandbox_mode or SandboxMode.FULL_ACCESS
        return replace(ShellSpec(command, self.folder, self.folder, sandbox=mode), **fields)

    async def start(self, command: str | tuple[str, ...], **fields: Any) -> Process:
        return await self.shell.start(self.spec(command, **fields))

    async def run(self, command: str | tuple[str, ...], **fields: Any) -> ShellResult:
        return await asyncio.wait_for(self.shell.run(self.spec(command, **fields)), PATIENCE)


class ShellConformance:
    pytestmark: ClassVar = [pytest.mark.anyio]

    def line(self, bash: str) -> str | tuple[str, ...]:
        """The command that makes the provider run a line of bash. A provider of another shell overrides this."""
        return bash

    @asynccontextmanager
    async def worker(self, row: Row, folder: Path) -> AsyncIterator[Bench]:
        (folder / "work").mkdir(exist_ok=True)
        async with shell_tree(folder / "home", [row]) as ctx:
            (shell,) = ctx[Shells].providers(ctx)
            if shell.unavailable:
                pytest.skip(shell.unavailable)
            yield Bench(ctx, shell, folder / "work", self.line)

    @pytest.fixture
    async def bench(self, row: Row, tmp_path: Path) -> AsyncIterator[Bench]:
        async with self.worker(row, tmp_path) as bench:
            yield bench

    async def test_exit_codes_and_signals_are_told_apart(self, bench: Bench) -> None:
        expected = {f"exit {code}": Outcome(exit_code=code) for code in (0, 1, 137, 255)}
        expected |= {f"kill -{each.value} $$": Outcome(signal=each) for each in (signal.SIGKILL, signal.SIGTERM)}
        results = await asyncio.gather(*map(bench.run, expected))
        assert results == [ShellResult(outcome) for outcome in expected.values()]

    async def test_each_stream_keeps_its_exact_bytes(self, bench: Bench) -> None:
        result = await bench.run(r"printf 'a\377b\0\303'; printf 'c\0' >&2; printf '\251\r\n' > /dev/stdout")
        assert (result.stdout, result.stderr) == (b"a\xffb\0\xc3\xa9\r\n", b"c\0")

    async def test_an_argv_is_not_interpreted_and_a_missing_program_is_127(self, bench: Bench) -> None:
        words = ("a b", "$HOME", "it's", '"', "*", "", "\n", "é")
        found, missing = await asyncio.gather(bench.run(("printf", "[%s]", *words)), bench.run(("no-such-program",)))
        assert found.stdout.decode() == "".join(f"[{word}]" for word in words)
        assert missing.outcome == Outcome(exit_code=127)
        assert b"no-such-program" in missing.stderr

    async def test_stdin_holds_what_was_given_and_then_ends(self, bench: Bench) -> None:
        given = bytes(range(256)) * 1000
        runs = bench.run("cat; read x"), bench.run("cat", stdin=given), bench.run("true", stdin=given)
        empty, fed, ignored = await asyncio.gather(*runs)
        assert (empty, fed.stdout, ignored.outcome) == (ShellResult(Outcome(1)), given, Outcome(0))

    async def test_the_environment_is_what_was_named_and_no_credential(self, bench: Bench) -> None:
        result = await bench.run("env -0", env={"GIVEN": "a 'b'\n$c", "cwd": "x", "EDITOR": "vi"}, secrets=("PHRASE",))
        env = dict(pair.split("=", 1) for pair in result.stdout.decode().split("\0") if pair)
        assert (env["GIVEN"], env["cwd"], env["PHRASE"], env["SEAMS_WORKER"]) == ("a 'b'\n$c", "x", SECRET, "tester")
        assert (env["GIT_EDITOR"], env["EDITOR"], env["PAGER"]) == ("false", "false", "cat")
        assert "leak" not in env.values()

    async def test_a_missing_folder_or_secret_raises(self, bench: Bench) -> None:
        with pytest.raises(ShellError, match="absent"):
            await bench.run("true", cwd=bench.folder / "absent")
        with pytest.raises(ShellError, match="ABSENT"):
            await bench.run("true", secrets=("ABSENT",))

    async def test_a_workspace_keeps_its_files_between_commands(self, bench: Bench) -> None:
        await bench.run("mkdir below && echo kept > below/file")
        result = await bench.run('cat file "$SEAMS_WORKSPACE/below/file"', cwd=bench.folder / "below")
        assert result.stdout == b"kept\nkept\n"

    async def test_a_flood_arrives_whole_and_is_not_held_up_by_its_reader(self, bench: Bench) -> None:
        process = await bench.start("yes | head -c 8000000; echo END")
        assert await asyncio.wait_for(process.wait(), PATIENCE) == Outcome(0)
        assert await read_all(process) == b"y\n" * 4_000_000 + b"END\n"
        assert (await process.read(), await process.kill()) == (None, False)

    async def test_background_children_neither_hold_up_the_result_nor_outlive_it(self, bench: Bench) -> None:
        sleep = Sleep()
        result = await bench.run(f"(while :; do echo x; sleep 0.1; done) & {sleep} >/dev/null 2>&1 & echo done")
        assert (result.outcome, b"done" in result.stdout, sleep.running()) == (Outcome(0), True, 0)

    async def test_a_kill_ends_every_descendant_even_those_that_resist_or_hide(self, bench: Bench) -> None:
        sleep = Sleep()
        process = await bench.start(f"trap '' TERM; echo so far; (set -m; env -i {sleep} &); {sleep} & {sleep}")
        await until(lambda: sleep.running() == 3)
        assert await process.kill()
        assert sleep.running() == 0
        assert await process.wait() == Outcome(signal=signal.SIGKILL, cancelled=True)
        assert await read_all(process) == b"so far\n"

    async def test_a_killed_command_gets_to_clean_up(self, bench: Bench) -> None:
        sleep = Sleep()
        process = await bench.start(f"trap 'echo collect_garbage; exit 3' TERM; echo ready; {sleep} & wait")
        await read_until(process, b"ready\n")
        await until(sleep.running)
        await process.kill()
        assert (await read_all(process), await process.wait()) == (b"collect_garbage\n", Outcome(3, cancelled=True))

    async def test_a_timeout_is_a_result(self, bench: Bench) -> None:
        sleep = Sleep()
        outcome = (await bench.run(f"{sleep} & {sleep}", timeout=timedelta(seconds=0.5))).outcome
        assert (outcome.timed_out, outcome.cancelled, sleep.running()) == (True, False, 0)

    async def test_unloading_the_provider_ends_its_processes(self, row: Row, tmp_path: Path) -> None:
        sleep = Sleep()
        async with self.worker(row, tmp_path) as bench:
            await bench.start(f"{sleep} & {sleep}", lifetime=Lifetime.DETACHED)
            await until(lambda: sleep.running() == 2)
            await bench.ctx.kernel.mounted[-1].unmount()
            assert sleep.running() == 0

    async def test_a_later_worker_adopts_a_released_process(self, row: Row, tmp_path: Path) -> None:
        sleep = Sleep()
        command = f"echo once; {sleep}"
        async with self.worker(row, tmp_path) as first:
            if not first.shell.facts.adoptable:
                pytest.skip("the provider declares that it is not adoptable")
            process = await first.start(command, key="job.1", lifetime=Lifetime.DETACHED)
            await until(sleep.running)
            handle = await process.release()
        async with self.worker(row, tmp_path) as second:
            assert await second.shell.attach("job.2") is None
            await second.start(command, key="job.1", lifetime=Lifetime.DETACHED)
            adopted = await second.shell.attach(handle)
            assert adopted
            assert sleep.running() == 1
            assert await adopted.kill()
            assert (await read_all(adopted), sleep.running()) == (b"once\n", 0)
