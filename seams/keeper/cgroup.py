"""A cgroup of one command's own, in which the kernel holds it to its memory. In either version."""

import os
import re
from contextlib import suppress


def create(path: str, memory: int) -> None:
    os.mkdir(path)
    if os.path.exists(f"{path}/memory.max"):
        limit, no_swap = "memory.max", "memory.swap.max"
    else:
        limit, no_swap = "memory.limit_in_bytes", "memory.swappiness"
    _write(path, limit, memory)
    with suppress(FileNotFoundError):  # the kernel does not count swap
        _write(path, no_swap, 0)


def enter(path: str) -> None:
    _write(path, "cgroup.procs", os.getpid())


def has_killed(path: str) -> bool:
    """Whether the kernel has ended a process in it for want of memory."""
    for name in ("memory.events", "memory.oom_control"):
        with suppress(OSError), open(f"{path}/{name}") as file:
            return bool(re.search(r"^oom_kill [1-9]", file.read(), re.MULTILINE))
    return False


def remove(path: str) -> None:
    with suppress(OSError):
        os.rmdir(path)


def _write(path: str, name: str, value: int) -> None:
    file = os.open(f"{path}/{name}", os.O_WRONLY)
    try:
        os.write(file, b"%d" % value)
    finally:
        os.close(file)
