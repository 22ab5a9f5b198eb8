"""How much memory and processor time a command uses, and whether it has passed its limit.

The kernel tells of the processes that were waited for, but only of the largest one's memory. So the keeper also looks
at all of them together, from time to time. It does not count files that are mapped or cached, which can be dropped.
"""

import os
import re
import resource
import subprocess
from collections.abc import Collection
from contextlib import suppress
from time import monotonic

from seams.keeper import cgroup, family
from seams.keeper.protocol import Message

SHORTEST_PAUSE, LONGEST_PAUSE = 0.2, 10.0

_TICKS = os.sysconf("SC_CLK_TCK")


class Meter:
    def __init__(self, limit: int | None = None, cgroup: str | None = None) -> None:
        self.limit, self.cgroup = limit, cgroup
        self._peak, self._seconds = 0, 0.0
        self._began = monotonic()
        self.due = self._began + SHORTEST_PAUSE

    def look(self, pids: Collection[int]) -> bool:
        """True if it has passed its limit. One without a limit is looked at less often as it grows older."""
        memory, seconds = _from_proc(pids) if family.LINUX else _from_ps(pids)
        if family.LINUX and len(pids) > 1 and memory > min(self._peak, self.limit or self._peak):
            memory = sum(map(_fair_share, pids))
        self._peak, self._seconds = max(self._peak, memory), max(self._seconds, seconds)
        age = 0 if self.limit else monotonic() - self._began
        self.due = monotonic() + min(max(age / 5, SHORTEST_PAUSE), LONGEST_PAUSE)
        return self.killed() if self.cgroup else bool(self.limit and memory > self.limit)

    def killed(self) -> bool:
        if killed := bool(self.cgroup and cgroup.has_killed(self.cgroup)):
            self._peak = max(self._peak, self.limit or 0)
        return killed

    def add(self, usage: resource.struct_rusage) -> None:
        self._peak = max(self._peak, usage.ru_maxrss * (1024 if family.LINUX else 1))
        self._seconds = max(self._seconds, usage.ru_utime + usage.ru_stime)

    def reading(self) -> Message:
        return {"peak_memory": self._peak, "cpu_time": round(self._seconds, 3)} if self._peak else {}


def _from_proc(pids: Collection[int]) -> tuple[int, float]:
    """Pages that processes share since a fork count once for each."""
    memory = ticks = 0
    for pid in pids:
        with suppress(OSError):
            memory += _resident(f"/proc/{pid}/status", b"Rss")
            ticks += sum(map(int, family.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[11:15]))
    return memory, ticks / _TICKS


def _fair_share(pid: int) -> int:
    """Exact, but the kernel walks every page for it."""
    # The first is closed for a setuid program, and lacks these lines before Linux 5.3.
    for name, prefix in (("smaps_rollup", b"Pss_"), ("status", b"Rss")):
        with suppress(OSError):
            if memory := _resident(f"/proc/{pid}/{name}", prefix):
                return memory
    return 0


def _resident(path: str, prefix: bytes) -> int:
    return 1024 * sum(map(int, re.findall(rb"\n%b(?:Anon|Shmem):\s+(\d+)" % prefix, family.read(path))))


def _from_ps(pids: Collection[int]) -> tuple[int, float]:
    listing = subprocess.run(["/bin/ps", "-o", "rss=", "-p", ",".join(map(str, pids))], capture_output=True)
    return 1024 * sum(map(int, listing.stdout.split())), 0
