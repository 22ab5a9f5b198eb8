"""A command's environment: an allowlist of the worker's variables, what its run names, and nothing else."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import PurePath

from seams import kernel
from seams.kernel import Context, Service
from seams.runtime.host import Host
from seams.runtime.machine import DEVICES
from seams.secrets.definition import Secrets
from seams.shell.definition import ShellError, ShellSpec

inject = (Host, Secrets)

ALLOWED = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "TMPDIR",
    "SSL_CERT_*",
    DEVICES,
)

_EDITORS = ("GIT_EDITOR", "VISUAL", "EDITOR")
"""In the order in which git looks at them."""
_ASKS_NOBODY = re.compile(r"(/usr)?(/bin/)?(true|:|cat|touch|sed)( |$)")

UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(_EDITORS, "false"),
    "GIT_TERMINAL_PROMPT": "0",
}


class Config(kernel.Config):
    allow: list[str] = []
    """More of the worker's variables to pass on, by name or glob. No glob matches `SEAMS_*`."""
    set: dict[str, str] = {}
    """Variables for every command."""


class ShellEnv(Service, name="shell-env"):
    def __init__(self, host: Host, secrets: Secrets, config: Config) -> None:
        self._worker, self._secrets, self._set = host.name, secrets, config.set
        self._environ = host.settings.environ
        self._account = host.job_user.variables if host.job_user else {}
        self._hides_gpus = host.machine.hides_gpus
        self.inherited = {"PATH": os.defpath} | self.matching(*ALLOWED, *config.allow)
        """The allowed variables of the worker. They describe this host, so they do not travel to another world."""

    def matching(self, *patterns: str) -> dict[str, str]:
        """Variables of the worker, by name or glob."""
        return {
            name: value
            for name, value in self._environ.items()
            if not name.startswith("SEAMS_") and any(fnmatchcase(name, pattern) for pattern in patterns)
        }

    def masks(self) -> tuple[bytes, ...]:
        return tuple(self._secrets.masked())

    def local(self, spec: ShellSpec) -> dict[str, str]:
        """The whole environment of a command on this host."""
        return self.inherited | self._account | self.named(spec, spec.workspace or spec.cwd)

    def named(self, spec: ShellSpec, workspace: PurePath) -> dict[str, str]:
        """What a command gets in any world.

        Pagers and editors stay off even against `spec.env`, which may be a copy of a person's interactive shell.
        An editor that only accepts the text, as scripts set one, is kept.
        """
        given = {**self._set, **spec.env}
        editors = {name: given[name] for name in _EDITORS if _ASKS_NOBODY.match(given.get(name, ""))}
        env = {"TERM": "dumb", **given, **UNATTENDED, **editors}
        if editors:
            env["GIT_EDITOR"] = next(iter(editors.values()))
        if spec.gpus is not None or self._hides_gpus:
            env[DEVICES] = ",".join(spec.gpus or ())
        for name in spec.secrets:
            if (value := self._secrets.get(name)) is None:
                raise ShellError(
                    f"The worker '{self._worker}' holds no secret named {name}. "
                    f"Add it with `seams secret`, or set SEAMS_SECRET_{name}."
                )
            env[name] = value
        return env | {"SEAMS_WORKER": self._worker, "SEAMS_WORKSPACE": str(workspace)}


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(ShellEnv, ShellEnv(ctx[Host], ctx[Secrets], config))
