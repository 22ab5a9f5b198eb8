"""What the jobs on this worker have of its resources.

A job outlives its worker, and may outlive its claim, so each allotment is on disk for as long as its job runs.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from seams.records.resources import Resources
from seams.runtime.machine import Machine


class Allotments:
    def __init__(self, machine: Machine, folder: Path) -> None:
        self._machine, self._folder = machine, folder
        self._taken: dict[str, tuple[Resources, tuple[str, ...]]] = {}
        """By the job's handle, with its devices."""
        self.changes = 0
        """Raised whenever something comes free."""
        folder.mkdir(exist_ok=True)
        for file in folder.iterdir():
            try:
                amounts, devices = json.loads(file.read_bytes())
                self._taken[file.name] = Resources(*amounts), tuple(devices)
            except ValueError:  # it was being written, or the machine went down: either way, its job does not run
                file.unlink()

    @property
    def handles(self) -> Collection[str]:
        return self._taken.keys()

    def free(self) -> Resources:
        left = self._machine.resources.less(each for each, _ in self._taken.values())
        return Resources(left.millicpus, left.memory, len(self._free_devices()))

    def _free_devices(self) -> list[str]:
        used = {device for _, devices in self._taken.values() for device in devices}
        return [each for each in self._machine.gpus if each not in used]

    def take(self, handle: str, needed: Resources) -> None:
        if needed and handle not in self._taken:
            self._taken[handle] = needed, tuple(self._free_devices()[: needed.gpus])

    def record(self, handle: str) -> tuple[str, ...] | None:
        """Before its job starts. Returns its devices, or None if it has no allotment."""
        if handle not in self._taken:
            return None
        amounts, devices = self._taken[handle]
        (self._folder / handle).write_text(json.dumps([astuple(amounts), devices]))
        return devices

    def give_back(self, handle: str) -> None:
        if self._taken.pop(handle, None):
            self.changes += 1
            with suppress(OSError):  # one that stays is given back after the next start
                (self._folder / handle).unlink()
