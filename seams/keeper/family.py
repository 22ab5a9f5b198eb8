"""Starting a program, and finding all that descends from it.

A daemon leaves its group, its session and its parent, so each program carries a number that descendants inherit. On
Linux that is the limit on file locks, which the kernel does not enforce and which survives `env -i` and a rewritten
process title. Elsewhere it is a variable.
"""

import errno
import fcntl
import os
import re
import resource
import signal
import stat
import subprocess
import sys
import termios
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from seams.keeper import cgroup

LINUX = sys.platform == "linux"
RLIMIT_LOCKS = 10
PR_SET_CHILD_SUBREAPER = 36
VARIABLE = "SEAMS_FAMILY"


def adopt_orphans() -> None:
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def boot_id() -> str:
    if LINUX:
        return read("/proc/sys/kernel/random/boot_id").decode()
    with os.popen("/usr/sbin/sysctl -n kern.bootsessionuuid") as answer:
        return answer.read()


def new_mark() -> int:
    return int.from_bytes(os.urandom(7))


def reset_signals() -> None:
    """A program would inherit what the keeper ignores or blocks, as under `nohup`, but it inherits no handler."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for each in signal.valid_signals():
        if signal.getsignal(each) is signal.SIG_IGN:
            signal.signal(each, lambda *_: None)


def spawn(
    argv: list[str],
    cwd: str,
    env: dict[str, str],
    files: list[int],
    mark: int,
    terminal: bool,
    open_files: int,
    user: list[int] | None = None,
    own_cgroup: str | None = None,
) -> int:
    """In a session of its own, which `os.posix_spawn` cannot give it in a Python built for old systems, as conda's is.

    The keeper, which has one thread, lends it its own folder and limits. That spares it a full fork.
    `user` is a user's id, its group's, and those of its other groups.
    """
    ours = resource.getrlimit(resource.RLIMIT_NOFILE)
    theirs = min(open_files, ours[1]), ours[1]

    def prepare() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, theirs)
        if own_cgroup:
            cgroup.enter(own_cgroup)
        if terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if user:
            os.setgroups(user[2:])
            os.setgid(user[1])
            os.setuid(user[0])
            try:
                os.chdir(cwd)  # again, or it would stand in a folder that it cannot reach
            except OSError as error:
                os.write(2, f"seams: the job user cannot enter {cwd}: {error.strerror}\n".encode(errors="replace"))
                os._exit(126)

    for file in files:
        if user and (terminal or stat.S_ISFIFO(os.fstat(file).st_mode)):
            os.fchown(file, user[0], -1)  # /dev/stderr opens it anew

    os.chdir(cwd)
    try:
        if LINUX:
            _carry(mark)
        else:
            env = {**env, VARIABLE: str(mark)}
        start = partial(
            subprocess.Popen,
            argv,
            executable=_find(argv[0], env),
            env=env,
            stdin=files[0],
            stdout=files[1],
            stderr=files[2],
            start_new_session=True,
        )
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, theirs)
            process = start(preexec_fn=prepare if terminal or user or own_cgroup else None)
        except OSError as error:
            if error.errno != errno.EMFILE:
                raise
            # The keeper has more files open than the program may, and nothing has been forked yet.
            resource.setrlimit(resource.RLIMIT_NOFILE, ours)
            process = start(preexec_fn=prepare)
        process.returncode = 0  # or `subprocess` would reap it, and the keeper would never learn how it ended
        return process.pid
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, ours)
        os.chdir("/")
        if LINUX:
            _carry(0)


def may_have_orphans(leaders: Collection[int]) -> bool:
    """False if the keeper has no child but `leaders`, which spares a clean exit the scan of all processes."""
    try:
        return any(int(pid) not in leaders for pid in read(f"/proc/self/task/{os.getpid()}/children").split())
    except OSError:
        return True


class Census:
    """Every live process at one moment."""

    def __init__(self) -> None:
        self._children: dict[int, list[int]] = {}
        self._groups: dict[int | None, list[int]] = {}
        self._marked: dict[int | None, list[int]] = {}
        for pid, parent, group, carried in _proc_table() if LINUX else _ps_table():
            self._children.setdefault(parent, []).append(pid)
            self._groups.setdefault(group, []).append(pid)
            self._marked.setdefault(carried, []).append(pid)

    def members(self, mark: int, leader: int | None) -> set[int]:
        """The processes that carry `mark` or are in the leader's group, and their descendants."""
        found, unvisited = set[int](), [*self._marked.get(mark, ()), *self._groups.get(leader, ())]
        while unvisited:
            if (pid := unvisited.pop()) not in found:
                found.add(pid)
                unvisited += self._children.get(pid, ())
        return found


def members(mark: int, leader: int | None) -> set[int]:
    return Census().members(mark, leader)


def send(pids: Collection[int], *signals: int) -> None:
    # Parents mostly have the lower id. One that is signalled first cannot react to its child's death.
    for pid in sorted(pids):
        with suppress(ProcessLookupError, PermissionError):
            for each in signals:
                os.kill(pid, each)


def _carry(mark: int) -> None:
    with suppress(ValueError):  # Under a finite hard limit, group and ancestry have to do.
        resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def _find(program: str, env: dict[str, str]) -> str:
    if "/" not in program:
        for folder in os.get_exec_path(env):
            if os.access(path := os.path.join(folder, program), os.X_OK) and os.path.isfile(path):
                return path
        raise FileNotFoundError(2, "No such program on the PATH", program)
    return program


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _proc_table() -> Iterator[tuple[int, int, int, int | None]]:
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):
            state, parent, group, _ = read(f"/proc/{pid}/stat").rpartition(b")")[2].split(None, 3)
            if state != b"Z":
                carried = re.search(rb"Max file locks +(\d+)", read(f"/proc/{pid}/limits"))
                yield int(pid), int(parent), int(group), int(carried[1]) if carried else None


def _ps_table() -> Iterator[tuple[int, int, int, int | None]]:
    listing = subprocess.run(["/bin/ps", "-axEww", "-o", "pid=,ppid=,pgid=,state=,command="], capture_output=True)
    for row in re.finditer(rb"^ *(\d+) +(\d+) +(\d+) +[^Z ](.*)", listing.stdout, re.MULTILINE):
        carried = re.search(rb" %b=(\d+)" % VARIABLE.encode(), row[4])
        yield int(row[1]), int(row[2]), int(row[3]), int(carried[1]) if carried else None
