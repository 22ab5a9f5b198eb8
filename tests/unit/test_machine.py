"""Amounts as people type them, and what a worker finds within its cgroup."""

import pytest

from seams.errors import InvalidInput
from seams.records.resources import parse_memory
from seams.runtime.machine import detected_cpus, detected_memory


@pytest.mark.parametrize("typed", ["1536M", "1.5G", " 1.5 gb", "1.5GiB", "1536Mi", 1536 << 20, str(1536 << 20)])
def test_spellings_of_one_amount(typed):
    assert parse_memory(typed) == 1536 << 20


@pytest.mark.parametrize("typed", ["", "8", 512, "-1G", "1,5G", "lots", True, "9999T", float("nan"), ["8G"]])
def test_what_is_no_amount_of_memory(typed):
    with pytest.raises(InvalidInput):
        parse_memory(typed)


@pytest.mark.parametrize(
    ("own", "mount", "files"),
    [
        (
            "0::/pods/one",
            "/ {} rw - cgroup2 cgroup2 rw",
            {"pods/memory.max": 1 << 28, "pods/one/memory.max": "max", "pods/cpu.max": "max 100000"}
            | {"pods/one/cpu.max": "50000 100000"},
        ),
        (
            "3:cpu,memory:/docker/abc\n0::/",
            "/docker/abc {} rw shared:1 - cgroup cgroup rw,cpu,memory",
            {"memory.limit_in_bytes": 1 << 28, "cpu.cfs_quota_us": 50000, "cpu.cfs_period_us": 100000},
        ),
    ],
    ids=["version 2", "version 1, in a container"],
)
def test_the_tightest_limit_above_a_worker_counts(tmp_path, own, mount, files):
    (tmp_path / "cgroup").write_text(own + "\n")
    (tmp_path / "mountinfo").write_text(f"30 25 0:26 {mount.format(tmp_path / 'mounted')}\n")
    for name, text in files.items():
        (path := tmp_path / "mounted" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    assert (detected_cpus(tmp_path), detected_memory(tmp_path)) == (0.5, 1 << 28)
