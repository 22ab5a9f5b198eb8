"""The tests that every sandbox provider passes. Subclass `SandboxConformance`, and give it a `row` fixture.

The row's id is `bubblewrap`, so that it takes the place of the built-in one.
"""

import os
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import pytest

from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.sandbox.definition import Sandbox, SandboxError
from seams.shell.conformance import shell_tree
from seams.shell.definition import Outcome, ShellResult, Shells, ShellSpec

Run = Callable[..., Awaitable[ShellResult]]


def connecting(family: str, address: object) -> tuple[str, ...]:
    program = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return (os.path.realpath(sys.executable), "-I", "-S", "-c", program)


class SandboxConformance:
    pytestmark: ClassVar = [pytest.mark.anyio]

    @pytest.fixture
    def top(self) -> Iterator[Path]:
        """Not in /tmp, which a sandbox replaces whole: that would hide a missing mask."""
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            yield Path(folder).resolve()

    @pytest.fixture
    async def run(self, row: Row, top: Path) -> AsyncIterator[Run]:
        home = top / "share/home"
        (work := home / "workspaces/mine").mkdir(parents=True)
        (top / "spills").mkdir()
        for name in ("share/home/token", "ledger.db", "ledger.db-wal", "seams.yml", "spills/one"):
            (top / name).write_text("private\n")
        (top / "public").write_text("public\n")
        outside: dict[str, Any] = {"ledger_url": f"sqlite:///{top}/ledger.db", "spill_url": f"file://{top}/spills"}
        outside |= {"broker_url": f"redis+socket://{top}/broker.sock", "config": top / "seams.yml"}
        bash = Row("bash", Plugin.of(import_module("seams.sandbox.providers.bash_sandbox")))
        async with shell_tree(home, [row, bash], **outside) as ctx:
            if reason := ctx[Sandbox].unavailable:
                pytest.skip(reason)
            (shell,) = ctx[Shells].providers(ctx)
            defaults: dict[str, Any] = {"cwd": work, "sandbox": SandboxMode.WORKSPACE_WRITE}
            yield lambda command, **fields: shell.run(ShellSpec(command, **defaults | fields))

    async def test_each_mode_writes_only_where_it_may_and_a_refusal_is_a_fact(self, run: Run, top: Path) -> None:
        assert (await run("touch file /tmp/file")).outcome == Outcome(0)
        assert (await run("test -e file && ! test -e /tmp/file", sandbox=SandboxMode.READ_ONLY)).outcome == Outcome(0)
        for refused in (f"touch {top}/new", f"ln -s {top} link && touch link/new", "touch ../new"):
            assert (await run(refused)).outcome == Outcome(1, denied=True)
        assert (await run("touch file", sandbox=SandboxMode.READ_ONLY)).outcome == Outcome(1, denied=True)
        assert (await run(f"touch {top}/new", sandbox=SandboxMode.FULL_ACCESS, network=False)).outcome == Outcome(0)

    async def test_the_services_files_are_hidden_wherever_the_workspace_is(self, run: Run, top: Path) -> None:
        assert (await run(f"ln -s {top} link; grep -rhs . {top}; cat link/share/home/token")).stdout == b"public\n"
        assert (await run("grep -rhs . .", cwd=top)).stdout == b"public\n"
        with pytest.raises(SandboxError, match="private"):
            await run("true", cwd=top / "share/home")

    async def test_the_home_cannot_be_moved_out_from_under_its_mask(self, run: Run, top: Path) -> None:
        result = await run("touch share/file && ! mv -T share moved && ! mv -T share/home share/moved", cwd=top)
        assert (result.outcome, (top / "share/home/token").exists()) == (Outcome(0), True)

    async def test_the_services_sockets_are_out_of_reach(self, run: Run, top: Path) -> None:
        with socket.socket(socket.AF_UNIX) as broker:
            broker.bind(str(top / "broker.sock"))
            broker.listen()
            for path in (top / "broker.sock", top / "share/home/workers/tester/keeper/socket"):
                connect = connecting("AF_UNIX", str(path))
                assert (await run(connect, sandbox=SandboxMode.FULL_ACCESS)).outcome.exit_code == 0
                assert (await run(connect, cwd=top, network=True)).outcome.exit_code == 1

    async def test_the_network_is_a_switch_of_its_own(self, run: Run) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            connect = connecting("AF_INET", server.getsockname())
            switches: list[dict[str, Any]] = [
                {},
                {"network": True},
                {"sandbox": SandboxMode.FULL_ACCESS, "network": False},
            ]
            assert [(await run(connect, **each)).outcome.exit_code for each in switches] == [1, 0, 1]

    async def test_other_processes_are_unseen(self, run: Run) -> None:
        assert (await run(f"kill -0 {os.getpid()}")).outcome.exit_code == 1
