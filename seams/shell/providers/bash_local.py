"""Bash on this host, unconfined."""

import shutil

from seams.kernel import Context
from seams.shell.definition import ShellFacts, ShellSpec
from seams.shell.executor import NEEDED, Executor, bash_argv
from seams.subprocess.definition import ProcessSpec

inject = NEEDED


class BashLocal(Executor):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx, ShellFacts(ctx.id))
        self._bash = shutil.which("bash", path=self.env.inherited["PATH"])
        if not self._bash:
            self.unavailable = "bash is not on the worker's PATH. Install it."

    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        return ProcessSpec(bash_argv(spec.command, self._bash or "bash"), spec.cwd, self.env.local(spec), spec.stdin)


def apply(ctx: Context, config: object) -> None:
    BashLocal(ctx).offer()
