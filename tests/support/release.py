"""Roles of a release, which run its own source on today's dependencies.

A fixture is made once, with `git archive COMMIT seams api cli workers scheduler | xz`.
"""

import os
import subprocess
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

from support.fleet import Role

FIXTURES = Path(__file__).parents[1] / "fixtures"


def unpack(name, folder):
    with tarfile.open(FIXTURES / name) as archive:
        archive.extraction_filter = lambda member, _: member  # the argument `filter` needs Python 3.11.4
        archive.extractall(folder)


def install(name, folder):
    """As its wheel lays it out."""
    unpack(name, folder)
    for role in ("api", "cli", "workers", "scheduler"):
        (folder / role).rename(folder / "seams" / role)
    return folder


class _Process(subprocess.Popen):
    def is_alive(self):
        return self.poll() is None

    def join(self, timeout):
        with suppress(subprocess.TimeoutExpired):
            self.wait(timeout)


class ReleasedRole(Role):
    """It starts from the source in `release`, until it is upgraded."""

    def __init__(self, fleet, release, name, *arguments):
        self.release = release
        super().__init__(name, arguments, fleet.environ, fleet.folder)
        fleet.roles.append(self)

    def start(self):
        if not self.release:
            return super().start()
        with self.log.open("ab") as log:
            self.process = _Process(
                [sys.executable, "-P", "-m", "seams.cli", *self.arguments],
                env=self.environ | {"PYTHONPATH": os.fspath(self.release), "PYTHONDONTWRITEBYTECODE": ""},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def upgrade(self):
        self.stop()
        self.release = None
        return self.start()
