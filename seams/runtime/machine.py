"""What a worker has to give: detected within its cgroup, or as its flags say."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from seams.errors import InvalidInput
from seams.records.resources import Resources
from seams.runtime.settings import Settings

DEVICES = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Machine:
    cpus: float = 0
    memory: int = 0
    gpus: tuple[str, ...] = ()
    hides_gpus: bool = False
    """Even from a run that states no resources."""
    reserved: bool = False
    cgroup: Path | None = None
    """One in which the keeper may make others."""

    @property
    def resources(self) -> Resources:
        return Resources.of(self.cpus, self.memory, len(self.gpus))

    @classmethod
    def find(
        cls, settings: Settings, cpus: float | None, memory: int | None, gpus: Sequence[str] | None, reserved: bool
    ) -> "Machine":
        return cls(
            cpus or detected_cpus(),
            memory or detected_memory(),
            tuple(_detected_gpus(settings) if gpus is None else gpus),
            gpus is not None,
            reserved,
            _delegated(settings.cgroup),
        )


def cgroups_of(controller: str, proc: Path = Path("/proc/self")) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, in either version of the hierarchy."""
    with suppress(FileNotFoundError):  # not Linux
        own = dict(line.split(":", 2)[1:] for line in (proc / "cgroup").read_text().splitlines())
        named = next((names for names in own if controller in names.split(",")), "")
        for mount in map(str.split, (proc / "mountinfo").read_text(errors="replace").splitlines()):
            root, top, kind, options = mount[3], Path(mount[4]), mount[-3], mount[-1].split(",")
            if (kind == "cgroup" and controller in options) if named else kind == "cgroup2":
                path = Path(own.get(named, "/"))
                below = path.relative_to(root) if path.is_relative_to(root) else Path()
                yield from (top / each for each in (below, *below.parents))
                return


def _numbers(folder: Path, *files: str) -> list[int]:
    """Those that the files hold. Where there is no limit, they say `max` or -1."""
    texts = [path.read_text() for name in files if (path := folder / name).is_file()]
    return [int(word) for word in " ".join(texts).split() if word.isdecimal()]


def detected_cpus(proc: Path = Path("/proc/self")) -> float:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_numbers(each, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for each in cgroups_of("cpu", proc)]
    return min([float(allowed), *(each[0] / each[1] for each in quotas if len(each) == 2)])


def detected_memory(proc: Path = Path("/proc/self")) -> int:
    limits = [_numbers(each, "memory.max", "memory.limit_in_bytes") for each in cgroups_of("memory", proc)]
    return min([int(psutil.virtual_memory().total), *(each[0] for each in limits if each)])


def _detected_gpus(settings: Settings) -> list[str]:
    listed = os.environ.get(DEVICES, settings.environ.get(DEVICES))  # it may be set, and empty
    if listed is None and (program := shutil.which("nvidia-smi")):
        with suppress(subprocess.SubprocessError, OSError):
            query = [program, "--query-gpu=index", "--format=csv,noheader"]
            listed = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout
    devices = (listed or "").replace(",", " ").split()
    return list(dict.fromkeys(each for each in devices if each.isdecimal() or each.startswith(("GPU-", "MIG-"))))


def _delegated(named: Path | None) -> Path | None:
    """The one that is named, or else the parent of the worker's own if systemd has marked that as delegated."""
    if named:
        try:
            return _prepared(named)
        except OSError as error:
            raise InvalidInput(f"SEAMS_CGROUP: cannot limit memory below {named}: {error.strerror}.") from None
    for parent in list(cgroups_of("memory"))[1:2]:
        with suppress(OSError):
            return _prepared(parent) if os.getxattr(parent, "user.delegate") == b"1" else None
    return None


def _prepared(cgroup: Path) -> Path:
    control = cgroup / "cgroup.subtree_control"
    if control.exists():
        control.write_text("+memory")
    else:
        os.close(os.open(cgroup / "memory.limit_in_bytes", os.O_RDONLY))
    (trial := cgroup / f"seams-trial-{os.getpid()}").mkdir()
    trial.rmdir()
    return cgroup
