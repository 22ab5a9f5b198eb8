"""No power can be cut here, so these tests hold the order of the calls on which a file's survival depends."""

import os
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from seams.cli.main import seams

from seams.runtime import atomic_files
from seams.workspace.folders import Folder

ROOT = Path(__file__).parents[2]


@pytest.fixture
def calls(monkeypatch):
    """Each sync, with the inode and the size that it found, and each rename."""
    made, fsync, replace = [], os.fsync, os.replace

    def noting_fsync(descriptor):
        made.append((os.fstat(descriptor).st_ino, os.fstat(descriptor).st_size))
        fsync(descriptor)

    def noting_replace(*names, **folders):
        made.append("rename")
        replace(*names, **folders)

    monkeypatch.setattr(os, "fsync", noting_fsync)
    monkeypatch.setattr(os, "replace", noting_replace)
    return made


def lasts(path, calls):
    file, folder = ((each.stat().st_ino, each.stat().st_size) for each in (path, path.parent))
    after = calls[calls.index(file) + 1 :]
    return after[0] == "rename" and after[1][0] == folder[0]


@pytest.mark.parametrize(
    ("command", "name"), [("secret set TOKEN", "secrets/TOKEN"), ("config set SEAMS_LEASE=20s", ".env")]
)
def test_a_command_syncs_the_whole_file_before_its_rename_and_the_folder_after(calls, tmp_path, command, name):
    done = CliRunner(env={"SEAMS_HOME": str(tmp_path)}).invoke(seams, command.split(), input="a value")
    assert done.exit_code == 0, done.output
    assert (lasts(tmp_path / name, calls), (tmp_path / name).stat().st_mode & 0o777) == (True, 0o600)


def test_a_fetched_file_is_synced_likewise(calls, tmp_path):
    with Folder(tmp_path).writing("in/file") as write:
        write(b"whole")
    assert lasts(tmp_path / "in/file", calls)


def test_a_file_in_a_scratch_folder_costs_no_sync(calls, tmp_path):
    with Folder(tmp_path, synced=False).writing("in/file") as write:
        write(b"whole")
    assert (calls, (tmp_path / "in/file").read_text()) == (["rename"], "whole")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyError), atomic_files.replacing(path) as draft:
        draft.write(b"half")
        raise KeyError
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["file"])


def test_nothing_else_renames_a_file_into_place():
    sources = [path for top in ("api", "cli", "scheduler", "seams", "workers") for path in (ROOT / top).rglob("*.py")]
    renames = re.compile(r"os\.replace\(|\.rename\(|draft\.replace\(|shutil\.move\(")
    found = {
        str(path.relative_to(ROOT))
        for path in sources
        if path.name != "conformance.py" and renames.search(path.read_text())
    }
    # A restore syncs the whole disk first, and tidying renames a folder only to be rid of it.
    restoring = {"cli/backups.py", "seams/workspace/layout.py", "seams/workspace/own_folder.py"}
    restoring |= {"seams/workspace/mirrors.py", "workers/function_host.py"}
    tidying = {"workers/garbage_collection.py", "workers/old_folders.py", "seams/agent/acp/home.py"}
    assert found == {"seams/runtime/atomic_files.py", *restoring, *tidying}
