"""The keeper's look at its commands, when the machine makes that hard."""

import subprocess
import sys

import pytest

from seams.keeper import family
from seams.keeper.meter import Meter

pytestmark = pytest.mark.skipif(not family.LINUX, reason="it reads /proc")

OUT_OF_FILES = """
import os, resource, socket, sys, time
from seams.keeper.command import Command
from seams.keeper.server import Keeper

os.mkdir(sys.argv[1] + "/spool")
ends = socket.socketpair()
keeper = Keeper(sys.argv[1], ends[0], False, 1024)
command = Command(keeper.spool, "job", keeper.selector, print)
keeper.running[command], keeper._measure_at, command.meter.due = None, 0, 0
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
began = time.monotonic()
assert began < keeper._measure() < float("inf")
"""


def test_a_keeper_that_is_out_of_files_lives_and_looks_again_later(tmp_path):
    subprocess.run([sys.executable, "-c", OUT_OF_FILES, tmp_path], check=True)


def test_the_limit_holds_on_a_kernel_that_does_not_divide_shared_pages(monkeypatch):
    files = {"status": b"Name: x\nRssAnon:\t 4096 kB\n", "smaps_rollup": b"0-1\nPss: 4096 kB\n", "stat": b"1 (x) S"}
    monkeypatch.setattr(family, "read", lambda path: files[path.rpartition("/")[2]])
    assert Meter(6 << 20).look([1, 2])
