"""The disk that the service uses, and has left, in words."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic

from seams.records.fleet import Disk
from seams.runtime.home import Home

from .terminal import size

MEASURE_WITHIN = 1.0


def in_use(disk: Disk | None, home: Home | None) -> Iterator[str]:
    """What the API reports, and for the local service the folders that only its own machine can see."""
    if disk:
        yield from (f"{size(disk.ledger)} ledger", f"{size(disk.spills)} spills")
    if home:
        for name, folder in (("workspaces", home.path / "workspaces"), ("spools", home.workers), ("logs", home.logs)):
            yield f"{_measured(folder)} {name}"
        yield f"{size(shutil.disk_usage(home.path).free)} free"


def room(folder: Path, floor: int) -> tuple[bool, str]:
    """Whether there is enough for a worker, and the detail."""
    free = shutil.disk_usage(folder).free
    if free < max(floor, 1):
        harm = f"Below SEAMS_DISK_FLOOR, {size(floor)}, the output of jobs is cut, and on a full disk nothing is kept."
        return False, f"{folder} has {size(free)} free. {harm} Make room."
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"\0")  # inodes or a quota may have run out where bytes have not
    except OSError as error:
        return False, f"No file can be written in {folder}: {error.strerror}."
    return True, f"{size(free)} free in {folder}"


def _measured(folder: Path) -> str:
    total, deadline = 0, monotonic() + MEASURE_WITHIN
    for parent, _, files in os.walk(folder):
        for name in files:
            if monotonic() > deadline:
                return f"over {size(total)}"
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return size(total)
