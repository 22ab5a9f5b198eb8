"""The account that a worker's commands run as, when that is not the worker's own."""

import ctypes
import os
import pwd
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from seams.errors import InvalidInput
from seams.runtime.home import Home

FOLDERS = Path("/var/lib/seams-jobs")
_CAPABILITIES = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "KILL": 5, "SETGID": 6, "SETUID": 7}


@dataclass(frozen=True)
class JobUser:
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str
    folder: Path
    """The worker's, for the folders of runs: its own home is closed to this user."""

    @classmethod
    def adopt(cls, name: str, home: Home) -> "JobUser":
        """Once, as a worker starts. It refuses a user from whom nothing would be kept."""
        try:
            account = pwd.getpwnam(name)
        except (KeyError, ValueError):
            raise InvalidInput(f"--job-user: there is no user {name!r}. Make one with useradd.") from None
        if account.pw_uid == 0 or account.pw_gid == 0:
            raise InvalidInput(f"--job-user: {name} has root's user or group. Name an account without rights.")
        _check_rights()
        groups = tuple(os.getgrouplist(name, account.pw_gid))
        user = cls(name, account.pw_uid, account.pw_gid, groups, account.pw_dir, FOLDERS / home.volume())
        os.setgroups(groups)  # for `acting_as`: a thread has no groups of its own, and root needs none
        os.umask(0o022)  # the user must get through the folders above its own
        if home.path.stat().st_uid == user.uid or can_read(user, home.path):
            raise InvalidInput(f"--job-user: {name} can read {home.path}. Set SEAMS_HOME to a folder of root's.")
        reserve(FOLDERS)
        reserve(user.folder)
        return user

    @property
    def variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def take(self, top: Path) -> None:
        """Become the owner of a tree. No symlink is followed, and the top comes last, as a sign that all is done."""
        for _, folders, files, parent in os.fwalk(top, topdown=False) if top.is_dir() else ():
            for name in (*folders, *files):
                with suppress(FileNotFoundError):
                    self._take(name, parent)
        self._take(top, None)

    def _take(self, name: str | Path, parent: int | None) -> None:
        file = os.open(name, getattr(os, "O_PATH", 0) | os.O_NOFOLLOW, dir_fd=parent)
        try:
            found = os.fstat(file)
            # A file with a second name may have it anywhere on the disk.
            if found.st_uid != self.uid and (stat.S_ISDIR(found.st_mode) or found.st_nlink == 1):
                os.chown(f"/proc/self/fd/{file}", self.uid, self.gid)
        finally:
            os.close(file)


def reserve(folder: Path) -> None:
    """For the worker's own entries. Where a command could put a link in the place of one, root would follow it."""
    folder.mkdir(parents=True, exist_ok=True)
    os.chown(folder, 0, -1)
    folder.chmod(0o755)


def _check_rights() -> None:
    if sys.platform != "linux" or os.geteuid():
        raise InvalidInput("--job-user needs a worker that runs as root, on Linux.")
    held = int(Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0], 16)
    if lacking := [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]:
        raise InvalidInput(f"--job-user needs the capabilities {', '.join(lacking)}. Add them to the container.")


@contextmanager
def acting_as(user: JobUser | None) -> Iterator[None]:
    """This thread alone reaches files with the user's rights. Nothing may be awaited inside."""
    if user is None:
        yield
        return
    libc = ctypes.CDLL(None)
    gid, uid = libc.setfsgid(user.gid), libc.setfsuid(user.uid)
    try:
        yield
    finally:
        libc.setfsuid(uid)
        libc.setfsgid(gid)


def can_read(user: JobUser | None, path: Path) -> bool:
    with acting_as(user), suppress(OSError):
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        return True
    return False
