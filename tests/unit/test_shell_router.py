import re

import pytest

from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.sandbox.providers import bash_sandbox, bubblewrap
from seams.secrets.definition import Secrets
from seams.shell import router
from seams.shell.conformance import SECRET, shell_tree
from seams.shell.definition import NoShell, ShellError, ShellNeeds, Shells, ShellSpec
from seams.shell.providers import bash_local, bash_ssh

pytestmark = pytest.mark.anyio

LOCAL, SANDBOX = Row("local", Plugin.of(bash_local)), Row("sandbox", Plugin.of(bash_sandbox), priority=1)


async def test_the_first_capable_provider_gets_the_request(tmp_path):
    async with shell_tree(tmp_path, [LOCAL, SANDBOX]) as ctx:
        if reason := ctx[Shells].providers(ctx)[0].unavailable:
            pytest.skip(reason)
        bash_ssh.BashSsh(ctx.child("far", priority=2), bash_ssh.Config(host="127.0.0.1", labels={"gpu": "a"})).offer()
        assert [each.facts.name for each in ctx[Shells].providers(ctx)] == ["far", "sandbox", "local"]
        for needs, name in [
            (ShellNeeds(), "local"),
            (ShellNeeds(network=False), "sandbox"),
            (ShellNeeds(sandbox=SandboxMode.READ_ONLY), "sandbox"),
            (ShellNeeds(provider="sandbox"), "sandbox"),
            (ShellNeeds(provider="far"), "far"),
            (ShellNeeds(labels={"gpu": "a"}), "far"),
        ]:
            assert ctx[Shells].route(ctx, needs).facts.name == name


async def test_work_that_asks_for_a_sandbox_does_not_run_without_one(tmp_path):
    missing = Row("bubblewrap", Plugin.of(bubblewrap), bubblewrap.Config(program="no-such-bwrap"))
    async with shell_tree(tmp_path, [missing, LOCAL, SANDBOX]) as ctx:
        with pytest.raises(NoShell, match=r"sandbox: .*Install bubblewrap.*local: it cannot confine"):
            ctx[Shells].route(ctx, ShellNeeds(sandbox=SandboxMode.READ_ONLY))
        for needs, reason in [
            (ShellNeeds(network=False), r"sandbox: .*Install bubblewrap.*"),
            (ShellNeeds(labels={"gpu": "a"}), "local: it lacks the label gpu=a"),
            (ShellNeeds(provider="local", shell="fish"), "local: it runs bash, not fish"),
            (ShellNeeds(provider="far"), "it has no shell provider 'far', only: sandbox, local"),
            (ShellNeeds(shell="fish"), "none of its providers runs fish, only: bash"),
        ]:
            with pytest.raises(NoShell) as refusal:
                ctx[Shells].route(ctx, needs)
            [given] = refusal.value.reasons
            assert re.fullmatch(reason, given)
        for shell in ctx[Shells].providers(ctx):
            with pytest.raises(ShellError):
                await shell.start(ShellSpec("true", tmp_path / "work", sandbox=SandboxMode.READ_ONLY))
    assert not (tmp_path / "workers").exists(), "a tree that runs nothing starts no keeper"


async def test_an_isolated_router_sees_only_its_own_providers(tmp_path):
    async with shell_tree(tmp_path, [LOCAL]) as ctx:
        agent = ctx.child(isolate=["shell"])
        agent.mount(Row("shell", Plugin.of(router)))
        agent.mount(Row("own", Plugin.of(bash_local)))
        await ctx.kernel.settle()
        assert [[shell.facts.name for shell in each[Shells].providers(each)] for each in (ctx, agent)] == [
            ["local"],
            ["own"],
        ]


async def test_secrets_in_files_are_seen_without_a_restart(tmp_path):
    async with shell_tree(tmp_path, [], model_key="model key") as ctx:
        secrets = ctx[Secrets]
        assert secrets.names() == ["PHRASE"]
        (tmp_path / "secrets").mkdir()
        for name, value in {
            "secrets/SAVED": b"\xef\xbb\xbfvalue\r\n",
            "secrets/PIN": b"12\n",
            "token": b"admin",
        }.items():
            (tmp_path / name).write_bytes(value)
        assert (secrets.names(), secrets.get("SAVED"), secrets.get("../token")) == (
            ["PHRASE", "PIN", "SAVED"],
            "value",
            None,
        )
        assert set(secrets.masked()) == {SECRET.encode(), b"value", b"model key", b"admin"}
