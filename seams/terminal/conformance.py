"""The tests that every terminal provider passes. Subclass `TerminalConformance`, and give it a `row` fixture."""

import os
import sys
from collections.abc import AsyncIterator
from datetime import timedelta
from pathlib import Path
from signal import Signals
from typing import ClassVar

import pytest

from seams.kernel import Context, Row
from seams.records.ids import SessionId
from seams.records.options import SandboxMode
from seams.sandbox.definition import Sandbox
from seams.shell.conformance import PATIENCE, Sleep, shell_tree, until
from seams.shell.definition import Outcome, ShellSpec
from seams.terminal.definition import Terminal, TerminalError, Terminals

SESSION = SessionId("mine")
WAIT = timedelta(seconds=PATIENCE)


async def answer(terminal: Terminal, line: str, expect: str) -> str:
    await terminal.send(f"{line}\n")
    text = (await terminal.read(WAIT, expect)).text
    assert expect in text, text
    return text


class TerminalConformance:
    pytestmark: ClassVar = [pytest.mark.anyio]

    @pytest.fixture
    async def ctx(self, row: Row, tmp_path: Path) -> AsyncIterator[Context]:
        async with shell_tree(tmp_path / "home", [row]) as ctx:
            yield ctx

    @pytest.fixture(params=[SandboxMode.FULL_ACCESS, SandboxMode.WORKSPACE_WRITE])
    async def terminal(self, ctx: Context, tmp_path: Path, request: pytest.FixtureRequest) -> Terminal:
        if request.param is not SandboxMode.FULL_ACCESS and (reason := ctx[Sandbox].unavailable):
            pytest.skip(reason)
        spec = ShellSpec("", tmp_path, env={"GIVEN": "it's"}, sandbox=request.param)
        return await ctx[Terminals].open(SESSION, spec)

    async def test_a_repl_and_a_prompt_both_work(self, terminal: Terminal) -> None:
        await answer(terminal, 'read -p "Name$((1 + 1))? " name </dev/tty; echo "$GIVEN $name"', "Name2? ")
        await answer(terminal, "é!", "it's é!\n")
        await answer(terminal, f"{os.path.realpath(sys.executable)} -q -I -S", ">>> ")
        assert "é" not in await answer(terminal, r"print('\x1b[1m%d\x1b[0m' % 6**2)", "\n36\n")

    async def test_a_signal_reaches_the_program_and_an_exit_is_reported(self, terminal: Terminal) -> None:
        sleep = Sleep()
        await terminal.send(f"{sleep}\n")
        await until(sleep.running)
        await terminal.signal(Signals.SIGINT)
        await answer(terminal, "echo status $?", "status 130")
        await terminal.send("exit 3\n")
        assert (await terminal.read(WAIT, "never")).outcome == Outcome(3)
        with pytest.raises(TerminalError, match="has ended"):
            await terminal.send("x")

    async def test_closing_ends_all_that_it_started(self, ctx: Context, terminal: Terminal) -> None:
        sleep = Sleep()
        await terminal.send(f"(nohup {sleep} &); {sleep}\n")
        await until(lambda: sleep.running() == 2)
        assert (ctx[Terminals].of(SESSION), ctx[Terminals].of(SessionId("other"))) == ([terminal], [])
        await terminal.close()
        assert (sleep.running(), ctx[Terminals].of(SESSION)) == (0, [])

    async def test_the_sandbox_applies(self, terminal: Terminal, tmp_path: Path) -> None:
        (tmp_path / "home/token").touch()
        await answer(terminal, "test -e home/token; echo status $?", f"status {terminal.confinement.confined:d}")

    async def test_unread_output_is_bounded(self, ctx: Context, tmp_path: Path) -> None:
        terminal = await ctx[Terminals].open(SESSION, ShellSpec("printf %02000000d 0; touch done", tmp_path))
        await until((tmp_path / "done").exists)
        screen = await terminal.read(WAIT, "0$ ")
        assert screen.dropped
        assert screen.dropped + len(screen.text) > 2_000_000

    async def test_unloading_the_provider_ends_its_terminals(self, ctx: Context, tmp_path: Path) -> None:
        sleep = Sleep()
        await ctx[Terminals].open(SESSION, ShellSpec(str(sleep), tmp_path))
        await until(sleep.running)
        await ctx.kernel.mounted[-1].unmount()
        assert not sleep.running()
