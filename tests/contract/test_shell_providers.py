import asyncio
import subprocess
from dataclasses import replace

import psutil
import pytest
from support.servers import free_port, program
from support.worlds import Sshd, container_image

from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.sandbox.providers import bash_container, bash_sandbox
from seams.shell.conformance import ShellConformance, Sleep, shell_tree, until
from seams.shell.definition import NoShell, Outcome, ShellError, ShellNeeds, Shells
from seams.shell.providers import bash_local, bash_ssh, pwsh_local


@pytest.fixture(scope="module")
def sshd():
    with Sshd() as server:
        yield server


@pytest.fixture(scope="module")
def image():
    with container_image() as config:
        yield config
        assert subprocess.check_output([*config["engine"], "ps", "--all", "--quiet"]) == b"", "a container was left"


@pytest.fixture(scope="class")
def shared_row(request):
    return request.cls().make_row(request.getfixturevalue)


@pytest.fixture(scope="class")
async def shared_bench(request, shared_row, tmp_path_factory):
    async with request.cls().worker(shared_row, tmp_path_factory.mktemp("shell")) as bench:
        yield bench


class SlowToProbe(ShellConformance):
    """Its tests share one worker."""

    @pytest.fixture
    def row(self, shared_row):
        return shared_row

    @pytest.fixture
    def bench(self, shared_bench):
        return shared_bench


class BehindARelay(SlowToProbe):
    async def test_nothing_is_left_on_the_far_side_when_the_keeper_dies(self, bench):
        sleep = Sleep()
        process = await bench.start(f"{sleep} & {sleep}")
        await until(lambda: sleep.running() == 2)
        folder = str(bench.folder.parent / "home/workers/tester/keeper")
        (keeper,) = [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[-1] == folder]
        keeper.kill()
        assert await process.wait() == Outcome(lost=True)
        await until(lambda: not sleep.running())


class TestBashLocal(ShellConformance):
    @pytest.fixture
    def row(self):
        return Row("bash-local", Plugin.of(bash_local))


class TestBashSandbox(BehindARelay):
    def make_row(self, fixture):
        return Row("bash-sandbox", Plugin.of(bash_sandbox))


class TestBashSsh(BehindARelay):
    def make_row(self, fixture):
        return Row("far", Plugin.of(bash_ssh), bash_ssh.Config(**fixture("sshd").config))

    async def test_a_scratch_workspace_is_removed_and_a_bare_folder_is_the_hosts_own(self, bench, sshd):
        scratch = await bench.run('touch file; printf %s "$PWD"', scratch=True)
        assert scratch.stdout.startswith(bytes(sshd.folder / "workspaces"))
        assert (await bench.run(("ls", scratch.stdout.decode()), cwd=sshd.folder, workspace=None)).outcome.exit_code
        assert (await bench.run("pwd", cwd=sshd.folder, workspace=None)).stdout == b"%b\n" % bytes(sshd.folder)

    async def test_an_unknown_host_key_or_a_closed_port_is_declined_with_the_reason(self, sshd, tmp_path):
        (tmp_path / "none").touch()
        changes = {
            "stranger": {"known_hosts": tmp_path / "none", "options": ["StrictHostKeyChecking=no"]},
            "closed": {"port": free_port()},
        }
        rows = [Row(id, Plugin.of(bash_ssh), bash_ssh.Config(**sshd.config | each)) for id, each in changes.items()]
        async with shell_tree(tmp_path / "home", rows) as ctx:
            for id, reason in (("stranger", "Host key verification failed"), ("closed", "Connection refused")):
                with pytest.raises(NoShell, match=reason):
                    ctx[Shells].route(ctx, ShellNeeds(provider=id))


class TestBashContainer(BehindARelay):
    def make_row(self, fixture):
        return Row("box", Plugin.of(bash_container), bash_container.Config(**fixture("image")))

    async def test_a_container_is_confined_to_its_workspace(self, bench, tmp_path):
        odd = tmp_path / "a, b:c"
        odd.mkdir()
        outside, inside, allowed = await asyncio.gather(
            bench.run("touch /usr/file"),
            bench.run("touch file", sandbox=SandboxMode.READ_ONLY),
            bench.run("touch file", cwd=odd, workspace=odd),
        )
        assert outside.outcome == inside.outcome == Outcome(1, denied=True)
        assert (allowed.outcome, (odd / "file").exists()) == (Outcome(0), True)
        with pytest.raises(ShellError, match="must not see"):
            await bench.run("true", cwd=bench.folder.parent, workspace=bench.folder.parent)


class TestPwshLocal(SlowToProbe):
    def make_row(self, fixture):
        return Row("pwsh-local", Plugin.of(pwsh_local), pwsh_local.Config(program=program("pwsh")))

    def line(self, bash):
        quoted = bash.replace("'", "''")
        return f"Switch-Process -WithCommand bash, '-c', '{quoted}'"

    async def test_powershell_keeps_output_and_exit_codes(self, bench):
        lines = ['"é $(1 + 1)" # a comment', "bash -c 'exit 7'", "throw 'no'"]
        text, native, thrown = await asyncio.gather(
            *(bench.shell.run(replace(bench.spec(""), command=each)) for each in lines)
        )
        assert (text.stdout.decode(), text.outcome) == ("é 2\n", Outcome(0))
        assert (native.outcome, thrown.outcome) == (Outcome(7), Outcome(1))
