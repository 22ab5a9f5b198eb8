from dataclasses import replace

import pytest
from support.turns import TOOLS

from seams.files import tool
from seams.files.conformance import FilesConformance
from seams.files.definition import Denied
from seams.files.providers import local
from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.shell.conformance import shell_tree
from seams.shell.definition import ShellNeeds
from seams.shell.providers import bash_ssh
from seams.tools.conformance import PlainTurn

pytestmark = pytest.mark.anyio

LOCAL = Row("files-local", Plugin.of(local))


class TestLocalFiles(FilesConformance):
    @pytest.fixture
    def row(self):
        return LOCAL


@pytest.fixture
async def turn(tmp_path):
    async with shell_tree(tmp_path / "home", [LOCAL, TOOLS, Row("file-tools", Plugin.of(tool))]) as ctx:
        yield PlainTurn(ctx=ctx, folder=tmp_path, needs=ShellNeeds(sandbox=SandboxMode.WORKSPACE_WRITE))


async def test_the_tools_write_find_edit_and_page_through_a_file(turn, tmp_path):
    await turn.call("write", path="src/a.py", content="one\ntwo\nthree\n")
    assert await turn.call("edit", path="src/a.py", old="two", new="2") == "Replaced 1 occurrence in src/a.py."
    assert (
        await turn.call("read", path="src/a.py", limit=2) == "1\tone\n2\t2\n[The file goes on. Read on with offset=3.]"
    )
    assert await turn.call("glob", pattern=f"{tmp_path}/src/*.py") == "src/a.py"
    assert await turn.call("grep", pattern=r"\d", context=1) == "src/a.py-1-one\nsrc/a.py:2:2\nsrc/a.py-3-three"
    assert await turn.call("grep", pattern="four") == "No matches."


async def test_the_tools_confine_themselves_where_no_sandbox_works(turn):
    with pytest.raises(Denied):
        await replace(turn, unconfined=True).call("write", path="home/token", content="x")


async def test_a_turn_is_offered_only_the_tools_that_it_can_use(turn):
    assert set(replace(turn, needs=ShellNeeds(sandbox=SandboxMode.READ_ONLY)).offered()) == {"read", "glob", "grep"}
    bash_ssh.BashSsh(turn.ctx.child("far"), bash_ssh.Config(host="127.0.0.1")).offer()
    assert replace(turn, needs=ShellNeeds(provider="far")).offered() == {}
