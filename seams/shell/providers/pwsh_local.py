"""PowerShell on this host, unconfined."""

import shutil

from seams import kernel
from seams.kernel import Context
from seams.shell.definition import ShellFacts, ShellSpec
from seams.shell.executor import NEEDED, Executor, bash_argv
from seams.subprocess.definition import ProcessSpec
from seams.subprocess.probe import probe

inject = NEEDED

_QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "POWERSHELL_DIAGNOSTICS_OPTOUT": "1"}
# On its own, -Command turns every failing exit code of a program into 1.
_KEEP_EXIT_CODE = "\n\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }"


class Config(kernel.Config):
    program: str = "pwsh"


class PwshLocal(Executor):
    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx, ShellFacts(ctx.id, shell="pwsh"))
        self._pwsh = shutil.which(config.program, path=self.env.inherited["PATH"]) or ""

    async def check(self) -> None:
        if not self._pwsh:
            self.unavailable = "pwsh is not on the worker's PATH. Install PowerShell 7."
        elif problem := await probe([self._pwsh, "-Version"], self.env.inherited | _QUIET):
            self.unavailable = f"{self._pwsh} does not start ({problem}). Install PowerShell 7 again."

    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        argv = bash_argv(spec.command)  # An argv is not interpreted, so it needs no PowerShell.
        if isinstance(spec.command, str):
            argv = (self._pwsh, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", spec.command + _KEEP_EXIT_CODE)
        return ProcessSpec(argv, spec.cwd, _QUIET | self.env.local(spec), spec.stdin)


async def apply(ctx: Context, config: Config) -> None:
    shell = PwshLocal(ctx, config)
    await shell.check()
    shell.offer()
