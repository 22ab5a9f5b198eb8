"""Bash on another host, through OpenSSH. The host needs bash and the usual POSIX tools, and nothing of Seams."""

import shlex
from hashlib import sha256
from pathlib import PurePosixPath

from pydantic import Field

from seams import kernel
from seams.kernel import Context
from seams.shell.definition import ShellFacts, ShellSpec, World
from seams.shell.executor import NEEDED, Executor, bash_argv
from seams.shell.relay import RECEIVER, Far, relayed
from seams.subprocess.definition import ProcessSpec
from seams.subprocess.probe import probe

inject = NEEDED

# ssh takes the first value that it meets for an option, so nothing overrides the fixed ones.
_FIXED = ("StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no", "BatchMode=yes", "ControlMaster=no")
_DEFAULT = ("ConnectTimeout=10", "ServerAliveInterval=15", "ForwardAgent=no", "ClearAllForwardings=yes")


class Config(kernel.Config):
    host: str = Field(min_length=1)
    user: str | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    identity: kernel.ConfigPath | None = None
    known_hosts: kernel.ConfigPath | None = None
    options: list[str] = []
    """For `ssh -o`."""
    root: str = "seams-workspaces"
    """Where the host keeps workspaces. A relative path starts at the user's home there."""
    shared: bool = False
    """The host mounts the worker's volume at the same path, so workspaces are used where they are."""
    labels: dict[str, str] = {}


class BashSsh(Executor):
    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx, ShellFacts(ctx.id, world=World.REMOTE), config.labels)
        self._config = config
        self._client_env = self.env.matching("PATH", "HOME", "SSH_AUTH_SOCK", "KRB5CCNAME")
        options = [*_FIXED, *config.options, *_DEFAULT]
        options += [f'UserKnownHostsFile="{config.known_hosts}"'] if config.known_hosts else []
        self._ssh = ["ssh", "-T", "-e", "none"]
        self._ssh += ["-l", config.user] if config.user else []
        self._ssh += ["-p", str(config.port)] if config.port else []
        self._ssh += ["-i", str(config.identity), "-oIdentitiesOnly=yes"] if config.identity else []
        self._ssh += [*(f"-o{option}" for option in options), "--", config.host]

    async def check(self) -> None:
        if problem := await probe([*self._ssh, "bash --norc -c true"], self._client_env):
            self.unavailable = (
                f"ssh cannot run bash on {self._config.host} ({problem}). "
                "See that the host is up, that its key is in known_hosts, and that it accepts the identity."
            )

    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        cwd, workspace, make = PurePosixPath(spec.cwd), PurePosixPath(spec.workspace or spec.cwd), ""
        if spec.workspace and not self._config.shared and cwd.is_relative_to(workspace):
            name = f"{workspace.name[:100]}-{sha256(bytes(workspace)).hexdigest()[:12]}"
            counterpart = PurePosixPath(self._config.root.removeprefix("~/"), name)
            cwd, make = counterpart / cwd.relative_to(workspace), str(counterpart)
        env = self.env.named(spec, workspace)
        far = Far(bash_argv(spec.command), str(cwd), env, spec.stdin, make, spec.scratch and bool(make))
        return relayed([*self._ssh, f"exec {shlex.join(bash_argv(RECEIVER))}"], self._client_env, far)


async def apply(ctx: Context, config: Config) -> None:
    shell = BashSsh(ctx, config)
    await shell.check()
    shell.offer()
