import re
from dataclasses import replace

import pytest
from support.turns import TOOLS
from support.waiting import until_async
from support.worlds import need_nested_sandboxes

from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.shell.conformance import Sleep, shell_tree
from seams.shell.definition import ShellNeeds, ShellSpec
from seams.terminal import tool
from seams.terminal.conformance import SESSION, TerminalConformance, answer
from seams.terminal.definition import TerminalError, Terminals
from seams.terminal.providers import pty
from seams.tools.conformance import PlainTurn
from seams.tools.definition import ToolError

pytestmark = pytest.mark.anyio


class TestPty(TerminalConformance):
    @pytest.fixture
    def row(self):
        return Row("terminal-pty", Plugin.of(pty))


def worker(tmp_path, **config):
    rows = [Row("terminal-pty", Plugin.of(pty), pty.Config(**config)), TOOLS, Row("terminal-tools", Plugin.of(tool))]
    return shell_tree(tmp_path / "home", rows)


async def test_the_tools_drive_a_terminal_that_only_its_session_can_use(tmp_path):
    async with worker(tmp_path, per_session=1) as ctx:
        turn = PlainTurn(ctx=ctx, folder=tmp_path)
        id = re.search(r"term_\w+", await turn.call("terminal_open", command="x=6"))[0]
        assert await turn.call("terminal_list") == f"{id} running 'x=6'"
        assert "\n42\n" in await turn.call("terminal_send", terminal_id=id, text="echo $((x * 7))", expect="42\n")
        with pytest.raises(TerminalError, match="Close one"):
            await turn.call("terminal_open")
        with pytest.raises(TerminalError, match="lines of up to"):
            await turn.call("terminal_send", terminal_id=id, text="x" * 5000)
        with pytest.raises(ToolError, match="is gone"):
            await replace(turn, session_id="other").call("terminal_read", terminal_id=id)
        stricter = replace(turn, needs=ShellNeeds(sandbox=SandboxMode.READ_ONLY))
        with pytest.raises(ToolError, match="less confinement"):
            await stricter.call("terminal_send", terminal_id=id, text="touch file")
        await turn.call("terminal_close", terminal_id=id)
        assert await turn.call("terminal_list") == "No terminal is open."


async def test_a_confined_terminal_cannot_add_a_git_hook(tmp_path):
    need_nested_sandboxes()
    (tmp_path / ".git/hooks").mkdir(parents=True)
    (tmp_path / ".git/config").touch()
    async with worker(tmp_path) as ctx:
        terminal = await ctx[Terminals].open(SESSION, ShellSpec("", tmp_path, sandbox=SandboxMode.WORKSPACE_WRITE))
        await answer(terminal, "touch .git/index .git/hooks/pre-commit", "Read-only file system")
    assert ((tmp_path / ".git/index").exists(), list(tmp_path.glob(".git/hooks/*"))) == (True, [])


async def test_an_idle_terminal_is_closed(tmp_path):
    async with worker(tmp_path, idle=1) as ctx:
        turn, sleep = PlainTurn(ctx=ctx, folder=tmp_path), Sleep()
        await turn.call("terminal_open", command=str(sleep), wait=0)
        await until_async(sleep.running)
        await until_async(lambda: not sleep.running())
        assert await turn.call("terminal_list") == "No terminal is open."
