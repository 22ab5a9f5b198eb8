"""Bash on this host, confined by the sandbox seam."""

import shutil
from pathlib import Path

from seams.kernel import Context
from seams.records.options import SandboxMode
from seams.sandbox.definition import Confinement, Sandbox
from seams.sandbox.launch import confine, proxy_unavailable
from seams.shell.definition import ShellFacts, ShellNeeds, ShellSpec
from seams.shell.executor import NEEDED, Executor, bash_argv
from seams.shell.relay import RECEIVER, Far, relayed
from seams.subprocess.definition import ProcessSpec

inject = (*NEEDED, Sandbox)


class BashSandbox(Executor):
    enforces_hosts = True

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx, ShellFacts(ctx.id, sandbox_mode=SandboxMode.WORKSPACE_WRITE))
        self._sandbox = ctx[Sandbox]
        self._no_proxy = proxy_unavailable(self._user)
        self._bash = shutil.which("bash", path=self.env.inherited["PATH"])
        self.unavailable = self._sandbox.unavailable if self._bash else "bash is not on the worker's PATH. Install it."

    def declines(self, needs: ShellNeeds) -> str | None:
        if not needs.provider and Confinement(needs.sandbox, Path(), needs.network).unrestricted:
            return "the request asks for no confinement"
        return super().declines(needs) or (None if needs.hosts is None else self._no_proxy)

    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        confinement = Confinement(spec.sandbox, spec.workspace or spec.cwd, spec.network, spec.mounts, spec.hosts)
        argv, env = bash_argv(spec.command, self._bash or "bash"), self.env.local(spec)
        if confinement.unrestricted:
            return ProcessSpec(argv, spec.cwd, env, spec.stdin)
        wrapper, variables = confine(self._sandbox, confinement, spec.cwd)
        far = Far(argv, ".", env | variables, spec.stdin)
        return relayed(
            [*wrapper, *bash_argv(RECEIVER, argv[0])], {"PATH": self.env.inherited["PATH"]}, far, confinement.denials
        )


def apply(ctx: Context, config: object) -> None:
    BashSandbox(ctx).offer()
