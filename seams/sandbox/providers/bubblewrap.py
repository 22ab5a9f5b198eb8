"""Confinement by Linux namespaces, through bubblewrap."""

import logging
import os
import shutil
from pathlib import Path

from seams import kernel
from seams.kernel import Context
from seams.records.options import SandboxMode
from seams.runtime.host import Host
from seams.runtime.job_user import acting_as
from seams.sandbox.definition import Confinement, Sandbox, SandboxError, is_hidden
from seams.sandbox.private import private_paths
from seams.subprocess.probe import probe

log = logging.getLogger(__name__)

inject = (Host,)

_ISOLATED = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"]
_NESTED = ["--unshare-user", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
_OWN = {Path("/dev"): "--dev", Path("/proc"): "--proc", Path("/tmp"): "--tmpfs", Path("/run"): "--tmpfs"}


class Config(kernel.Config):
    program: str = "bwrap"
    hide: list[kernel.ConfigPath] = []
    """More files and folders that confined work cannot reach, such as `~/.ssh`."""


class Bubblewrap(Sandbox):
    def __init__(self, host: Host, config: Config) -> None:
        self._host, self._hide = host, config.hide
        self._program = shutil.which(config.program, path=host.settings.environ.get("PATH"))
        self._nests, self._user = False, host.job_user
        # Root needs this to map itself into the nested sandbox, which drops it again.
        self._may_nest = ["--cap-add", "CAP_SETFCAP"] if os.getuid() == 0 and not self._user else []

    async def check(self) -> None:
        if not self._program:
            self.unavailable = "bwrap is not on the worker's PATH. Install bubblewrap, which needs Linux."
            return
        own = [word for path, kind in _OWN.items() for word in (kind, str(path))]
        nothing = ["/bin/sh", "-c", ":"]  # not from the PATH, whose folders the sandbox may hide
        outer = [self._program, *_ISOLATED, "--unshare-net", "--ro-bind", "/", "/", *own]
        if not (
            cannot_nest := await probe([*outer, *self._may_nest, self._program, *_NESTED, *nothing], user=self._user)
        ):
            self._nests = True
        elif problem := await probe([*outer, *nothing], user=self._user):
            self.unavailable = f"bubblewrap does not work here ({problem}). Allow unprivileged user namespaces."
        else:
            log.warning(
                "Confined commands can change .git/hooks and .git/config, because bubblewrap cannot run inside itself "
                "here (%s). Allow nested user namespaces.",
                cannot_nest,
            )

    def hidden(self) -> set[Path]:
        return private_paths(self._host) | {Path(os.path.realpath(path)) for path in self._hide}

    def wrap(self, confinement: Confinement, cwd: Path) -> list[str]:
        if self.unavailable or not self._program:
            raise SandboxError(f"No sandbox works here: {self.unavailable}")
        # Every process starts in a session of its own, so there is no terminal for --new-session to protect.
        words = [self._program, "--die-with-parent", *([] if confinement.online else ["--unshare-net"])]
        hidden = self.hidden() if confinement.confined else set()
        words += [*_ISOLATED, *self._mounts(confinement, hidden)] if confinement.confined else ["--dev-bind", "/", "/"]
        if self._nests and (protected := confinement.protected(hidden)):
            # Another command can swap these paths for symlinks before they are mounted. Mounted from outside, that
            # would let any of the host's folders in. From inside, there is nothing more to reach.
            words += [*self._may_nest, "--", self._program, *_NESTED, *_protecting(protected, confinement.root(hidden))]
        return [*words, "--chdir", os.path.realpath(cwd), "--"]

    def _mounts(self, confinement: Confinement, hidden: set[Path]) -> list[str]:
        workspace = confinement.root(hidden)
        writable = confinement.mode is SandboxMode.WORKSPACE_WRITE
        mounts = {Path("/"): ["--ro-bind", "/"]} | {path: [kind] for path, kind in _OWN.items()}
        mounts[workspace] = ["--bind" if writable else "--ro-bind", str(workspace)]
        for given, changeable in confinement.mounts.items():
            path = Path(os.path.realpath(given))
            if changeable or (path != workspace and is_hidden(path.parent, workspace, {*hidden, *_OWN} - {workspace})):
                mounts[path] = ["--bind" if changeable else "--ro-bind", str(path)]
        resolver = Path(os.path.realpath("/etc/resolv.conf"))
        if confinement.online and resolver.is_relative_to("/run"):
            mounts[resolver] = ["--ro-bind-try", str(resolver)]
        sealed = []
        for path in sorted(hidden):
            with acting_as(self._user):
                there = os.path.exists(path)
            if is_hidden(path.parent, workspace, hidden) or not there:
                continue
            mounts[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]
            sealed += ["--remount-ro", str(path)] if path.is_dir() else []
            # A mount point cannot be renamed. Were a folder above the mask renamed, the next command's would miss.
            for above in path.parents:
                if writable and workspace in above.parents:
                    mounts[above] = ["--bind", str(above)]
        return [word for path in sorted(mounts) for word in (*mounts[path], str(path))] + sealed


def _protecting(paths: list[Path], workspace: Path) -> list[str]:
    """The folders above them become mount points too, so that they cannot be renamed and replaced."""
    above = {folder for path in paths for folder in path.parents if workspace in folder.parents}
    words = [word for folder in sorted(above) for word in ("--bind-try", str(folder), str(folder))]
    for path in map(str, paths):
        absent = path.endswith("/hooks") and not os.path.exists(path)
        words += ["--tmpfs", path, "--remount-ro", path] if absent else ["--ro-bind-try", path, path]
    return words


async def apply(ctx: Context, config: Config) -> None:
    sandbox = Bubblewrap(ctx[Host], config)
    await sandbox.check()
    ctx.provide(Sandbox, sandbox)
