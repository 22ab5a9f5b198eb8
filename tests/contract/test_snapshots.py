"""Snapshots of real folders, in a real ledger and store."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from seams.errors import Expired, SeamsError, TooLarge
from seams.ledger import Ledger, Origin, artifacts, retention, sessions, snapshots
from seams.records.options import SessionSpec
from seams.spill.providers.folder import FolderStore
from seams.workspace.diffs import diff
from seams.workspace.folders import Folder
from seams.workspace.mirrors import Mirrors
from seams.workspace.scan import Scan
from seams.workspace.snapshots import Snapshots

pytestmark = pytest.mark.anyio


@pytest.fixture
def files(ledger: Ledger, tmp_path: Path) -> Snapshots:
    return Snapshots(ledger, FolderStore(tmp_path / "store"))


@pytest.fixture
def work(tmp_path: Path) -> Path:
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def sh(folder: Path, script: str) -> None:
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)


def tree(top: Path) -> dict[str, object]:
    def facts(path: Path) -> object:
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode, path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns)

    return {str(path.relative_to(top)): facts(path) for path in top.rglob("*")}


def stored(tmp_path: Path) -> list[int]:
    return [path.stat().st_size for path in (tmp_path / "store").rglob("blobs")]


async def copy_of(files: Snapshots, id: str, path: Path) -> Path:
    path.mkdir()
    await files.restore(id, Folder(path), unseen=True, synced=False)
    return path


async def test_each_snapshot_restores_the_folder_as_it_was(files, work, tmp_path):
    steps = [
        "mkdir -p a/b empty; echo 1 > a/b/f; : > none; printf x > $'bad\\xff'; ln -s /etc out; chmod 750 a",
        "head -c 2500000 /dev/urandom > big; chmod +x a/b/f; echo 2 > a/b/f",
        "rm -r a; echo file > a; rm none out; mkdir none; ln -s a none/link",
        "rm a; mkdir a; echo back > a/x; rm -r none; ln -s a none; echo more >> big",
        "rm -r ./*",
    ]
    for number, script in enumerate(steps):
        sh(work, script)
        id = await files.take(Folder(work), "run_a")
        assert await files.take(Folder(work), "run_a") == id
        assert tree(await copy_of(files, id, tmp_path / f"copy{number}")) == tree(work)


async def test_a_copy_goes_on_from_its_snapshot_with_or_without_an_index(files, work, tmp_path):
    sh(work, "mkdir -p a/b c; echo 1 > a/b/f; echo 2 > c/g; echo 3 > h")
    first = await files.take(Folder(work), "run_a")
    await copy_of(files, first, tmp_path / "warm")
    sh(tmp_path, "cp -a work cold")
    for name in ("warm", "cold"):
        sh(tmp_path / name, "rm -r a/b; echo 4 > h")
        second = await files.take(Folder(tmp_path / name), f"run_{name}", since=first)
        assert [each.path for each in await files.compare(first, second)] == ["a/b", "a/b/f", "h"]


async def test_many_files_make_few_objects_and_a_change_or_a_twin_stores_little(files, work, tmp_path):
    for number in range(1500):
        (work / f"{number}").write_bytes(os.urandom(1000))
    first = await files.take(Folder(work), "run_a")
    assert len(before := stored(tmp_path)) == 1
    (work / "7").write_text("changed")
    second = await files.take(Folder(work), "run_a")
    assert sum(stored(tmp_path)) - sum(before) < 20_000
    [change] = await files.compare(first, second)
    assert change.after == await files.find(second, "7")
    assert [data async for data in files.read(change.after)] == [b"changed"]
    sh(tmp_path, "cp -r work twin")
    await files.take(Folder(tmp_path / "twin"), "run_b")
    assert sum(stored(tmp_path)) < 1.1 * sum(before)


@pytest.mark.parametrize("index", ["--index-version 2", "--index-version 4", "--split-index"])
async def test_what_is_ignored_is_left_out_unless_git_tracks_it(files, work, index):
    sh(work, "git init -q; printf 'build/\\n*.log\\nHEAD\\n' > .gitignore; echo data > .seamsignore; mkdir build")
    sh(work, "touch build/kept build/junk a.log b.log data .git/index.lock; mkfifo pipe")
    assert not await files.find(await files.take(Folder(work), "run_a"), ".git/index.lock")
    sh(work, f"rm .git/index.lock; git add -f build/kept a.log; git update-index {index}")
    id = await files.take(Folder(work), "run_a")
    assert {"build/kept", "a.log", ".git/HEAD"} <= {item.path async for item in files.items(id)}
    assert list((await files.left_out(id)).paths) == ["b.log", "build/junk", "data", "pipe"]
    assert not await files.find(id, "b.log")


async def test_a_secret_is_restored_and_can_be_read_masked(files, work, tmp_path):
    (work / "env").write_bytes(content := b"a hunter22 " + b"x" * (2**20 - 15) + b"hunter22 b")
    id = await files.take(Folder(work), "run_a", secrets=[b"hunter22"])
    masked = b"".join([data async for data in files.read(await files.find(id, "env"), masked=True)])
    assert masked == content.replace(b"hunter22", b"***")
    assert (await copy_of(files, id, tmp_path / "copy") / "env").read_bytes() == content


async def test_a_restore_takes_what_is_wanted_and_follows_no_link(files, work, tmp_path):
    sh(work, "mkdir d; echo 1 > d/f; echo 2 > g; mkdir ../target ../outside; ln -s ../outside ../target/d")
    id, target = await files.take(Folder(work), "run_a"), tmp_path / "target"
    await files.restore(id, Folder(target), wanted=lambda item: item.path == "g", synced=False)
    with pytest.raises(SeamsError, match="a link or a file stands"):
        await files.restore(id, Folder(target), synced=False)
    assert (sorted(os.listdir(target)), os.listdir(tmp_path / "outside")) == (["d", "g"], [])


async def test_a_folder_past_the_cap_and_a_damaged_pack_are_errors(files, work, tmp_path):
    (work / "f").write_bytes(os.urandom(5000))
    with pytest.raises(TooLarge, match="SEAMS_SNAPSHOT_CAP"):
        await files.take(Folder(work), "run_a", cap=4000)
    id = await files.take(Folder(work), "run_a")
    [pack] = (tmp_path / "store").rglob("blobs")
    pack.write_bytes(bytes(100) + pack.read_bytes()[100:])
    with pytest.raises(SeamsError, match="damaged"):
        await copy_of(files, id, tmp_path / "copy")


def collect(ledger: Ledger, tmp_path: Path) -> None:
    for sweep in retention.SWEEPS:
        ledger.write(retention.remove_unkept, sweep, ledger.read(retention.find_unkept, sweep, "")[0])
    for pack in (garbage := ledger.read(artifacts.some_garbage, 100)):
        shutil.rmtree(tmp_path / "store" / pack, ignore_errors=True)
    ledger.write(artifacts.forget_garbage, garbage)


def new_session(ledger: Ledger) -> str:
    return ledger.write(sessions.open_session, SessionSpec(), Origin("test")).id


async def test_content_goes_once_no_series_or_mark_keeps_it(files, ledger, work, tmp_path):
    first, twin, holder = (new_session(ledger) for _ in range(3))
    sh(work, "echo shared > f")
    await files.take(Folder(work), first)
    shared = await files.take(Folder(work), twin)
    sh(work, "echo private > g")
    private = await files.take(Folder(work), first)
    ledger.write(snapshots.mark, holder, snapshots.BEGAN, shared)
    for session in (first, twin):
        ledger.write(retention.remove_session, session)
    collect(ledger, tmp_path)
    assert (await copy_of(files, shared, tmp_path / "copy") / "f").read_text() == "shared\n"
    with pytest.raises(Expired):
        await files.find(private, "g")
    ledger.write(retention.remove_session, holder)
    collect(ledger, tmp_path)
    assert stored(tmp_path) == []


async def test_a_pack_that_a_writer_uses_after_it_was_found_unkept_stays(files, ledger, work, tmp_path):
    sh(work, "echo shared > f; cp -r . ../twin")
    await files.take(Folder(work), "run_gone")
    for sweep in retention.SWEEPS:
        unkept, _ = ledger.read(retention.find_unkept, sweep, "")
        if sweep is retention.SWEEPS[-1]:
            assert len(unkept) == 1
            id = await files.take(Folder(tmp_path / "twin"), new_session(ledger))
        ledger.write(retention.remove_unkept, sweep, unkept)
    collect(ledger, tmp_path)
    assert (await copy_of(files, id, tmp_path / "copy") / "f").read_text() == "shared\n"


async def test_a_file_that_changes_while_it_is_read_is_read_again(work):
    (work / "f").write_bytes(b"a" * 3 * 2**20)
    scan = Scan(Folder(work), {}, {}, {}, ())
    scan.walk(2**30)
    blobs = dict([next(reading := scan.read())])
    (work / "f").write_bytes(b"b" * 2 * 2**20)
    blobs |= dict(reading)
    assert b"".join(blobs[hash] for hash in scan.changes["f"].blobs) == b"b" * 2 * 2**20


async def test_changes_that_keep_a_settled_file_s_size_and_time_are_seen(files, work):
    sh(work, "mkdir a b; echo 1 > a/f; echo 2 > b/f; echo 3 > g; touch -d 2020-01-01 a/f b/f g; sleep 0.05")
    first = await files.take(Folder(work), "run_a")
    sh(work, "mv a c; mv b a; mv c b; echo 4 > g; touch -d 2020-01-01 g; chmod 700 a")
    changes = await files.compare(first, await files.take(Folder(work), "run_a"))
    assert [each.path for each in changes] == ["a", "a/f", "b/f", "g"]


async def test_a_diff_shows_that_a_file_with_very_many_secrets_has_changed(files, work):
    ids = []
    for version in (b"1", b"2"):
        (work / "lock").write_bytes(b"hunter22\n" * 60 + version + b"hunter22\n" * 60)
        ids.append(await files.take(Folder(work), "run_a", secrets=[b"hunter22"]))
    patch = b"".join([data async for data in diff(files, *ids)])
    assert b"+++ b/lock" in patch
    assert b"is not shown" in patch
    assert b"hunter22" not in patch


async def test_a_git_file_that_holds_no_path_tracks_nothing(files, work):
    sh(work, "printf 'gitdir: a\\0b' > .git; echo junk > .gitignore; touch junk")
    assert list((await files.left_out(await files.take(Folder(work), "run_a"))).paths) == ["junk"]


async def test_the_paths_that_git_tracks_have_one_limit_for_all_repositories(files, work, monkeypatch):
    monkeypatch.setattr("seams.workspace.scan.MAX_TRACKED", 1500)
    sh(work, "git init -q a; cd a; echo junk > .gitignore; touch junk {0..9}; git add .")
    await files.take(Folder(work), "run_a")
    sh(work, "cp -r a b")
    with pytest.raises(TooLarge, match="paths that git tracks"):
        await files.take(Folder(work), "run_a")


async def test_an_empty_folder_is_fetched_with_its_mode_and_over_a_link(files, work, tmp_path):
    sh(work, "mkdir -m 700 private linked ../target; ln -s /nowhere ../target/linked")
    id = await files.take_some(Folder(work), "run_a", ["linked", "private"])
    await files.restore(id, Folder(tmp_path / "target"), synced=False)
    assert tree(tmp_path / "target") == {"linked": "/nowhere", "private": (0o40700, False)}


@pytest.mark.parametrize("repo", ["file://{}/a#/../home/w/m", "file://{}/%68ome/w/m", "{}/b", "{}/c/"])
async def test_a_mirror_is_refused_by_each_name_that_git_finds_it_by(tmp_path, repo):
    sh(tmp_path, "mkdir -p home/w/m 'a#' c; ln -s home/w/m b.git; ln -s ../home/w/m c/.git")
    with pytest.raises(SeamsError, match="a worker's own folder"):
        await Mirrors(tmp_path / "home/w", os.environ).clone(repo.format(tmp_path), None, None, tmp_path / "clone")
