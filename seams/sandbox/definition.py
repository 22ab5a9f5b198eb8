"""The sandbox seam.

Every provider promises, of a confined program:

- It writes nowhere on the host but in its workspace, and in `read-only` not even there.
- It has its own processes, `/tmp` and `/run`, and no network unless that is asked for.
- It reaches nothing that is `hidden`, by any name, except a workspace that lies within.

It should also keep `Confinement.protected` read-only.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from seams.kernel import Service
from seams.records.hosts import REFUSED
from seams.records.options import SandboxMode
from seams.subprocess.definition import ProcessError

_GIT_OBEYS = ("config", "config.worktree", "commondir", "hooks")


class SandboxError(ProcessError):
    """The confinement that was asked for cannot be had."""


@dataclass(frozen=True)
class Confinement:
    mode: SandboxMode
    workspace: Path
    network: bool | None = None
    """None is off when confined, and otherwise on."""
    mounts: Mapping[Path, bool] = field(default_factory=dict, hash=False)
    """Paths that stay in sight even where they would be hidden, and whether each is writable."""
    hosts: tuple[str, ...] | None = None
    """What it reaches through a proxy. To the sandbox it is then offline."""

    @property
    def confined(self) -> bool:
        return self.mode is not SandboxMode.FULL_ACCESS

    @property
    def online(self) -> bool:
        return self.hosts is None and (not self.confined if self.network is None else self.network)

    @property
    def unrestricted(self) -> bool:
        return self.online and not self.confined

    def root(self, hidden: Collection[Path]) -> Path:
        """The workspace, free of symlinks."""
        root = Path(os.path.realpath(self.workspace))
        if self.confined and root in hidden:
            raise SandboxError(f"{root} is private to the service, so confined work cannot use it. Choose another.")
        return root

    def protected(self, hidden: Collection[Path]) -> list[Path]:
        """What stays read-only in a writable workspace, since it tells the user's own `git` what to run.

        Free of symlinks. Not all of them exist. A workspace that is no repository has none, so that it can become one.
        """
        if self.mode is not SandboxMode.WORKSPACE_WRITE:
            return []
        git = (root := self.root(hidden)) / ".git"
        try:
            (git / "config").lstat()
            named = [git / name for name in _GIT_OBEYS]
        except FileNotFoundError:
            named = []
        except OSError:  # a file that names the repository's folder, or a folder that a command has made unreadable
            named = [git]
        paths = [Path(os.path.realpath(each)) for each in named]
        return [path for path in paths if root in path.parents and not is_hidden(path, root, hidden)]

    @property
    def denials(self) -> tuple[str, ...]:
        """What programs say when this confinement refuses them."""
        offline = ("Network is unreachable", "Could not resolve host", "failure in name resolution", "EAI_AGAIN")
        read_only = ("Read-only file system", "could not write config file")
        refused = () if self.hosts is None else (REFUSED,)
        return (read_only if self.confined else ()) + (() if self.online else offline) + refused


def is_hidden(path: Path, workspace: Path, hidden: Collection[Path]) -> bool:
    """Whether, of the workspace and the hidden paths, the nearest around `path` is hidden. All are free of symlinks."""
    for around in (path, *path.parents):
        if around in hidden or around == workspace:
            return around in hidden
    return False


class Sandbox(Service, ABC, name="sandbox"):
    unavailable: str | None = None
    """Why it cannot work on this host, and the remedy."""

    @abstractmethod
    def hidden(self) -> set[Path]:
        """The service's own files and folders. Known also where the sandbox is unavailable."""

    @abstractmethod
    def wrap(self, confinement: Confinement, cwd: Path) -> list[str]:
        """The words to put before an argv to run it confined, in `cwd`."""
