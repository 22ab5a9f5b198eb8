"""Bash in a fresh Docker or Podman container for each command, with the workspace mounted at its own path."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

from pydantic import Field

from seams import kernel
from seams.kernel import Context
from seams.records.options import SandboxMode
from seams.runtime.host import Host
from seams.runtime.job_user import can_read
from seams.sandbox.definition import Confinement, Sandbox
from seams.shell.definition import ShellError, ShellFacts, ShellSpec, World
from seams.shell.executor import NEEDED, Executor, bash_argv
from seams.shell.relay import RECEIVER, Far, relayed
from seams.subprocess.definition import ProcessSpec
from seams.subprocess.probe import probe

inject = (*NEEDED, Sandbox)

_ENGINE_VARIABLES = ("PATH", "HOME", "TMPDIR", "XDG_*", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_*", "CONTAINER*")
_CONFINED = ("--read-only", "--tmpfs=/tmp:exec,mode=1777", "--cap-drop=ALL", "--security-opt=no-new-privileges")


class Config(kernel.Config):
    image: str = Field(pattern=r"^[^-\s]\S*$")
    """It must hold bash and the usual POSIX tools, and be pulled already."""
    engine: list[str] = []
    """The program and its global flags. By default, whichever of `podman` and `docker` is installed."""
    options: list[str] = []
    """More flags for `run`."""
    labels: dict[str, str] = {}


def _mount(folder: Path) -> str:
    source = str(folder).replace('"', '""')
    return f'--mount=type=bind,"source={source}","target={source}"'


class BashContainer(Executor):
    def __init__(self, ctx: Context, config: Config) -> None:
        facts = ShellFacts(ctx.id, sandbox_mode=SandboxMode.WORKSPACE_WRITE, world=World.CONTAINER)
        super().__init__(ctx, facts, config.labels)
        self._config, self._sandbox = config, ctx[Sandbox]
        self._host, self._inside = ctx[Host], ""
        self._engine_env = self.env.matching(*_ENGINE_VARIABLES)
        self._engine = config.engine or [
            "podman" if shutil.which("podman", path=self.env.inherited["PATH"]) else "docker"
        ]

    async def check(self) -> None:
        """Find the user in the container whose files are ours outside it. Under a rootless engine, that is root."""
        user, problems = self._host.job_user, []
        uid, gid = (user.uid, user.gid) if user else (os.getuid(), os.getgid())
        (state := self._host.shared_state).mkdir(parents=True, exist_ok=True)
        for self._inside in dict.fromkeys([f"{uid}:{gid}", *([] if user else ["0:0"])]):
            with tempfile.TemporaryDirectory(prefix="container-", dir=state) as folder:
                mark = Path(folder).resolve() / "written"
                if user:
                    user.take(mark.parent)
                trial = self._run([_mount(mark.parent), *_CONFINED, "--network=none"], f": > {shlex.quote(str(mark))}")
                problem = await probe(trial, self._engine_env)
                if not problem and mark.exists() and mark.stat().st_uid == uid:
                    return
                problems.append(problem or "what it writes does not reach this machine as the worker's")
        self.unavailable = (
            f"{self._engine[0]} cannot run bash in {self._config.image} and write to a folder ({problems[-1]}). "
            "Install Docker or Podman, and pull an image that has bash."
        )

    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        confinement = Confinement(spec.sandbox, spec.workspace or spec.cwd, spec.network)
        hidden = self._sandbox.hidden()
        workspace = confinement.root(hidden)
        if confinement.confined and (within := [path for path in hidden if workspace in path.parents]):
            raise ShellError(f"{workspace} holds {min(within)}, which a container must not see. Use a folder below it.")
        if (user := self._host.job_user) and not can_read(user, workspace):  # the engine would mount it as root
            raise ShellError(f"The job user {user.name} cannot enter {workspace}.")
        flags = [_mount(workspace) + (",readonly" if spec.sandbox is SandboxMode.READ_ONLY else "")]
        flags += [*(_CONFINED if confinement.confined else ()), *([] if confinement.online else ["--network=none"])]
        env = self.env.named(spec, workspace) | {"TMPDIR": "/tmp"}
        far = Far(bash_argv(spec.command), os.path.realpath(spec.cwd), env, spec.stdin)
        return relayed(self._run(flags, RECEIVER), self._engine_env, far, confinement.denials)

    def _run(self, flags: list[str], line: str) -> list[str]:
        run = ["run", "--rm", "--interactive", "--pull=never", "--log-driver=none", f"--user={self._inside}"]
        bash, *arguments = bash_argv(line)
        return [
            *self._engine,
            *run,
            *self._config.options,
            *flags,
            f"--entrypoint={bash}",
            self._config.image,
            *arguments,
        ]


async def apply(ctx: Context, config: Config) -> None:
    shell = BashContainer(ctx, config)
    await shell.check()
    shell.offer()
