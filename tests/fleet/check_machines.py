"""The chaos run on several machines and on SQLite, at a size at which every kind of fault comes at least once."""

import subprocess
from pathlib import Path

import pytest

CHAOS = Path(__file__).parents[2] / "bin" / "chaos"


@pytest.mark.parametrize(("part", "runs", "faults"), [("machines", 500, 28), ("sqlite", 400, 16)])
def test_no_fault_breaks_a_promise(part, runs, faults):
    """In a process of its own, which leaves this one's network."""
    command = [CHAOS, "--only", part, "--runs", str(runs), "--faults", str(faults)]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
