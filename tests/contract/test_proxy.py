"""Real programs in a real sandbox with `hosts`. They are given no address but those of loopback servers here."""

import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from datetime import timedelta

import pytest
from support.certificates import Authority
from support.repositories import GitServer, repository
from support.servers import program
from support.site import Site

from seams.agent import rights
from seams.agent.definition import Agent, AgentConfig
from seams.kernel import Plugin, Row
from seams.records.options import SandboxMode
from seams.records.routes import Requirements
from seams.sandbox.providers import bash_sandbox
from seams.shell.conformance import shell_tree
from seams.shell.definition import NoShell, Outcome, Shell, ShellError, ShellFacts, ShellNeeds, Shells, ShellSpec
from seams.shell.providers import bash_local
from seams.terminal.definition import Terminals
from seams.terminal.providers import pty
from seams.terminal.tool import terminal_send
from seams.tools.conformance import PlainTurn
from seams.tools.definition import ToolCall, ToolError

pytestmark = pytest.mark.anyio

ROWS = [Row(each.__name__.rpartition(".")[2], Plugin.of(each)) for each in (bash_local, bash_sandbox, pty)]


@pytest.fixture(scope="module")
async def root(tmp_path_factory):
    program("bwrap")
    async with shell_tree(tmp_path_factory.mktemp("home"), ROWS) as root:
        yield root


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secure(authority):
    with Site(authority.issue("DNS:localhost")) as site:
        yield site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture
def run(root, tmp_path, authority):
    shutil.copy(authority.file, tmp_path / "ca.crt")

    async def run(command, *hosts, sandbox=SandboxMode.WORKSPACE_WRITE, **more):
        shell = root[Shells].route(root, ShellNeeds(sandbox=sandbox, hosts=hosts))
        more.setdefault("env", {"HOME": "/tmp", "no_proxy": "localhost", "NO_PROXY": "localhost"})
        return await shell.run(ShellSpec(command, tmp_path, sandbox=sandbox, hosts=hosts, **more))

    return run


@pytest.mark.parametrize("sandbox", SandboxMode)
async def test_a_command_reaches_a_listed_host_and_no_other(run, site, other, sandbox):
    result = await run(f"curl -fsS {site.url} && curl -fsS {other.url}", site.host, sandbox=sandbox, network=True)
    assert (result.stdout, result.outcome, other.asked) == (b"hello\n", Outcome(22, denied=True), [])
    assert f"{other.host} is refused by the option `hosts`: this run may reach only {site.host}" in str(result.stderr)


async def test_the_proxy_is_the_only_way_out(run, site):
    result = await run(f"curl -fsS --noproxy '*' {site.url}", site.host)
    assert (result.outcome.exit_code, site.asked) == (7, [])


async def test_a_tunnel_is_judged_too_and_its_refusal_is_told(run, secure, site):
    assert (await run(f"curl -fsS --cacert ca.crt {secure.url}", "localhost")).stdout == b"hello\n"
    for hosts in ([site.host], []):
        result = await run(f"curl -fs --cacert ca.crt {secure.url}", *hosts)
        assert result.outcome.denied
        assert f"{secure.host} is refused by the option `hosts`" in str(result.stderr)


async def test_each_redirect_and_each_request_of_one_client_is_judged(run, site, other):
    site.pages["/away"] = (302, {"Location": other.url}, b"")
    result = await run(f"curl -sL {site.url}/away; curl -s {site.url} {other.url}", site.host)
    assert (result.stdout.count(b"is refused"), result.stdout.count(b"hello"), other.asked) == (2, 1, [])


async def test_a_request_cannot_name_another_site_of_a_listed_server(run, site):
    await run(f"curl -s -H 'Host: other.test' -U me:secret '{site.url}/?q=1'", site.host)
    [(path, headers)] = site.asked
    assert (path, headers.get_all("Host"), headers["Proxy-Authorization"]) == ("/?q=1", [site.host], None)


async def test_a_large_body_crosses_whole_in_both_directions(run, site, tmp_path):
    (tmp_path / "sent").write_bytes(sent := os.urandom(3 << 20))
    await run(f"curl -fsS --data-binary @sent -o back {site.url}", site.host)
    assert (tmp_path / "back").read_bytes() == sent


async def test_a_bad_request_and_a_dead_server_are_told_apart_from_a_refusal(run):
    with Site() as gone:
        pass
    junk = r"""exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'junk\r\n\r\n' >&3; head -1 <&3"""
    said = (await run(f"{junk}; curl -s {gone.url}", gone.host)).stdout.decode()
    assert "400 The proxy cannot read the request" in said
    assert f"The proxy cannot reach {gone.host}: Connection refused" in said


async def test_a_command_still_reaches_a_server_of_its_own(run, site, tmp_path):
    (tmp_path / "own").write_text("my own")
    serve = f"{os.path.realpath(sys.executable)} -m http.server -b 127.0.0.1 {site.port}"
    line = f"{serve} & for _ in $(seq 300); do curl -fs {site.url}/own && break; sleep 0.1; done; kill $!"
    assert ((await run(line, "docs.test")).stdout, site.asked) == (b"my own", [])


async def test_the_command_is_otherwise_as_any_confined_one(run):
    line = "cat; yes | head -1; echo ${PIPESTATUS[0]} ${LC_CTYPE-none}; ls /proc/$$/fd; kill -9 $$"
    result = await run(line, "docs.test", stdin=b"in ")
    assert result.stdout.split() == f"in y 141 {os.environ.get('LC_CTYPE', 'none')} 0 1 2".encode().split()
    assert (result.stderr, result.outcome) == (b"", Outcome(signal=9))
    assert (await run("sleep 60", "docs.test", timeout=timedelta(seconds=0.3))).outcome.timed_out


async def test_git_clones(run, tmp_path):
    (served := tmp_path / "served").mkdir()
    origin = repository(served)
    with GitServer(served, "me", "pass") as server:
        url = server.url(origin).replace("//", "//me:pass@")
        cloned = await run(f"git clone -q {url} copy && cat copy/a", "127.0.0.1")
        assert cloned.stdout == b"one\n", cloned
        assert b"is refused by the option `hosts`" in (await run(f"git clone {url} again", "docs.test")).stderr


async def test_pip_installs(run, secure, tmp_path):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as files:
        files.writestr("tiny.py", "")
        files.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        files.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("tiny-1.dist-info/RECORD", "")
    secure.pages["/tiny/"] = (200, {"Content-Type": "text/html"}, b'<a href="/tiny-1-py3-none-any.whl">tiny</a>')
    secure.pages["/tiny-1-py3-none-any.whl"] = wheel.getvalue()
    pip = f"{sys.executable} -m pip install --disable-pip-version-check --cert ca.crt -t lib -i {secure.url} tiny"
    env = {"HOME": "/tmp", "PIP_CONFIG_FILE": os.devnull}
    result = await run(pip, secure.host, env=env, mounts={sys.prefix: False})
    assert (tmp_path / "lib/tiny.py").exists(), result


async def test_npm_installs(run, secure, tmp_path):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as files:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(manifest := b'{"name": "tiny", "version": "1.0.0"}')
        files.addfile(member, io.BytesIO(manifest))
    version = json.loads(manifest) | {"dist": {"tarball": f"{secure.url}/tiny.tgz"}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    secure.pages |= {"/tiny": json.dumps(listing).encode(), "/tiny.tgz": packed.getvalue()}
    flags = f"--prefix . --no-audit --no-update-notifier --cafile ca.crt --registry {secure.url}"
    result = await run(f"{program('npm')} install {flags} tiny", secure.host)
    assert (tmp_path / "node_modules/tiny/package.json").exists(), result


async def test_a_terminal_has_the_same_hosts_also_after_an_interrupt(root, site, other, tmp_path):
    spec = ShellSpec("echo $((6*7)); sleep 60", tmp_path, sandbox=SandboxMode.WORKSPACE_WRITE, hosts=(site.host,))
    terminal, patience = await root[Terminals].open("ses_a", spec), timedelta(seconds=30)
    await terminal.read(patience, "42")
    await terminal.send("\x03")
    await terminal.read(patience, "$ ")
    await terminal.send(f"curl -s {site.url} {other.url}; echo $((7*7))done\n")
    said = (await terminal.read(patience, "49done")).text
    narrower = PlainTurn(ctx=root, session_id="ses_a", needs=ShellNeeds(sandbox=spec.sandbox, hosts=("docs.test",)))
    with pytest.raises(ToolError, match="less confinement"):
        await terminal_send(ToolCall("call", "terminal_send", {}, narrower), terminal.id, "true")
    await terminal.close()
    assert ("hello" in said, "is refused" in said, other.asked) == (True, True, [])


async def test_a_shell_that_cannot_enforce_hosts_declines_even_if_it_would_take_anything(root, tmp_path):
    class Eager(Shell):
        facts = ShellFacts("eager", shell="zsh", sandbox_mode=SandboxMode.WORKSPACE_WRITE)
        start = attach = None

        def declines(self, needs):
            return None

    remove = root[Shells].add(root, Eager())
    with pytest.raises(NoShell, match="eager: it cannot hold a command to the option `hosts`"):
        root[Shells].route(root, ShellNeeds("zsh", hosts=("docs.test",)))
    await remove()
    with pytest.raises(ShellError, match="`hosts`"):
        await root[Shells].route(root, ShellNeeds()).start(ShellSpec("true", tmp_path, hosts=("docs.test",)))


async def test_approval_stands_in_for_an_agents_hosts_only_where_no_sandbox_works(tmp_path):
    class Confining(Shell):
        facts = ShellFacts("confining", sandbox_mode=SandboxMode.WORKSPACE_WRITE)
        start = attach = None

        def declines(self, needs):
            return None

    async with shell_tree(tmp_path, ROWS[:1]) as root:
        agent = Agent("a", root, AgentConfig(hosts=["docs.test"]))
        assert rights.confinement(agent, Requirements(), {}).unconfined
        with pytest.raises(NoShell, match="`hosts`"):
            rights.confinement(agent, Requirements(options=["hosts"]), {})
        root[Shells].add(root, Confining())
        with pytest.raises(NoShell, match="`hosts`"):
            rights.confinement(agent, Requirements(), {})
