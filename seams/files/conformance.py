"""The tests that every files provider passes. Subclass `FilesConformance`, and give it a `row` fixture."""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import ClassVar

import pytest

from seams.files.definition import MAX_EDIT_BYTES, Access, Denied, FileError, Files, Found, Grep, Hit, Search
from seams.kernel import Row
from seams.records.options import SandboxMode
from seams.sandbox.definition import Confinement
from seams.shell.conformance import shell_tree


def within(folder: Path, mode: SandboxMode = SandboxMode.WORKSPACE_WRITE) -> Access:
    return Access(Confinement(mode, folder), folder)


def paths(found: Found) -> list[str]:
    return [hit.path for hit in found.hits]


class FilesConformance:
    pytestmark: ClassVar = [pytest.mark.anyio]

    @pytest.fixture
    async def files(self, row: Row, tmp_path: Path) -> AsyncIterator[Files]:
        async with shell_tree(tmp_path / "home", [row]) as ctx:
            (tmp_path / "home/token").write_text("private\n")
            yield ctx[Files]

    @pytest.fixture
    def work(self, files: Files, tmp_path: Path) -> Path:
        (folder := tmp_path / "home/workspaces/mine").mkdir(parents=True)
        return folder

    async def test_a_range_of_a_huge_file_is_read_and_long_lines_are_cut(self, files: Files, work: Path) -> None:
        (work / "big").write_text("".join(f"{n}\n" for n in range(1, 400_001)) + "x" * 3_000_000 + "\nlast")
        middle, end = await files.read(within(work), "big", 300_000, 2), await files.read(within(work), "big", 400_001)
        assert (middle.lines, middle.more) == (["300000", "300001"], True)
        assert (len(end.lines[0]) < 3000, end.lines[1:], end.more) == (True, ["last"], False)
        assert (await files.read(within(work), "big", 10**9)).lines == []

    async def test_what_is_not_text_is_refused_by_name(self, files: Files, work: Path) -> None:
        (work / "binary").write_bytes(b"a\0b")
        os.mkfifo(work / "pipe")
        for path, reason in {
            "binary": "binary",
            "pipe": "not a plain file",
            ".": "folder",
            "no": "No such",
            "\0": "null",
        }.items():
            with pytest.raises(FileError, match=reason):
                await files.read(within(work), path)
        assert paths(await files.grep(within(work), Search(), Grep("a"))) == []

    async def test_changes_keep_line_ends_marks_odd_bytes_and_permissions(self, files: Files, work: Path) -> None:
        (file := work / "file").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\xff\r\n")
        file.chmod(0o750)
        assert (await files.read(within(work), "file")).lines[:2] == ["one", "two"]
        await files.edit(within(work), "file", "one\ntwo", "1\n\\2\n3")
        assert file.read_bytes() == b"\xef\xbb\xbf1\r\n\\2\r\n3\r\n\xff\r\n"
        await files.write(within(work), "file", "new\n")
        assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"\xef\xbb\xbfnew\r\n", 0o750)

    async def test_an_edit_that_is_in_doubt_changes_nothing(self, files: Files, work: Path) -> None:
        await files.write(within(work), "new/folder/file", "a\nbbb\na\n")
        for old, reason in {"a": "lines 1, 3", "bb": "more than once", "c": "not in the file", "": "empty"}.items():
            with pytest.raises(FileError, match=reason):
                await files.edit(within(work), "new/folder/file", old, "z")
        assert await files.edit(within(work), "new/folder/file", "a", "z", every=True) == 2
        assert (work / "new/folder/file").read_text() == "z\nbbb\nz\n"
        (work / "huge").write_bytes(b"x" * (MAX_EDIT_BYTES + 1))
        with pytest.raises(FileError, match="MiB"):
            await files.edit(within(work), "huge", "x", "y")

    async def test_a_search_reads_globs_and_gitignore_as_git_does(self, files: Files, work: Path) -> None:
        for name in ("a.py", "src/b.py", "src/c.ts", "src/d.log", "src/keep.log", "build/e.py", ".git/f.py"):
            await files.write(within(work), name, "one\nNeedle\nthree\nfour\n")
        await files.write(within(work), ".gitignore", "# made\r\n/build/\r\n*.log\r\n!keep.log\r\n")
        expected = {
            Search(glob="*.py"): ["a.py", "src/b.py"],
            Search(glob="./*"): [".gitignore", "a.py", "src/"],
            Search(glob="src/**/*.{py,ts}"): ["src/b.py", "src/c.ts"],
            Search("src", "*.log"): ["src/keep.log"],
            Search(glob="e.py", include_ignored=True): ["build/e.py"],
        }
        assert {search: paths(await files.glob(within(work), search)) for search in expected} == expected
        found = await files.grep(within(work), Search("a.py"), Grep("^needle$", ignore_case=True, context=1))
        assert found == Found([Hit("a.py", 1, "one", False), Hit("a.py", 2, "Needle"), Hit("a.py", 3, "three", False)])
        cut = await files.grep(within(work), Search(limit=2), Grep("e", files_only=True))
        assert (paths(cut), bool(cut.stopped)) == ([".gitignore", "a.py"], True)

    async def test_a_pattern_that_would_never_end_is_refused(self, files: Files, work: Path) -> None:
        (work / "file").write_text("a" * 100 + "!\n")
        for pattern, reason in {
            "^(a|aa)+$": "backtracks",
            "((a{999}){999}){999}": "too large",
            "(": "not a regular",
        }.items():
            with pytest.raises(FileError, match=reason):
                await files.grep(within(work), Search(), Grep(pattern))

    async def test_confined_work_stays_in_its_workspace(self, files: Files, work: Path, tmp_path: Path) -> None:
        (work / "link").symlink_to(tmp_path / "home")
        (work / "dangling").symlink_to(tmp_path / "made")
        for path in ("../../token", "link/token", "link/absent", "/proc/self/environ"):
            with pytest.raises(Denied):
                await files.read(within(work), path)
        for path in ("../other/file", "link/token", "dangling"):
            with pytest.raises(Denied):
                await files.write(within(work), path, "x")
        with pytest.raises(Denied, match="read-only"):
            await files.write(within(work, SandboxMode.READ_ONLY), "file", "x")
        assert (await files.read(within(work), "/etc/passwd")).lines
        assert (await files.read(within(work, SandboxMode.FULL_ACCESS), "link/token")).lines == ["private"]

    async def test_what_git_would_run_later_is_read_only(self, files: Files, work: Path) -> None:
        (work / ".git").mkdir()
        (work / ".git/config").write_text("[core]\n")
        (work / "link").symlink_to(".git")
        for path in (".git/config", ".git/hooks/pre-commit", "link/hooks/pre-commit", ".git/commondir"):
            with pytest.raises(Denied, match="git"):
                await files.write(within(work), path, "x")
        with pytest.raises(Denied):
            await files.edit(within(work), ".git/config", "core", "alias")
        assert (await files.read(within(work), ".git/config")).lines == ["[core]"]
        await files.write(within(work), ".git/info/exclude", "x")
        await files.write(within(work, SandboxMode.FULL_ACCESS), ".git/hooks/pre-commit", "x")
        await files.write(within(work), "worktree/.git", "gitdir: ../.git")
        with pytest.raises(Denied):
            await files.write(within(work / "worktree"), ".git", "gitdir: mine")

    async def test_the_home_stays_hidden_within_a_workspace(self, files: Files, work: Path, tmp_path: Path) -> None:
        await files.write(within(tmp_path), "notes", "private\n")
        assert paths(await files.grep(within(tmp_path), Search(), Grep("private"))) == ["notes"]
        with pytest.raises(Denied):
            await files.write(within(tmp_path), "home/.env", "x")

    async def test_a_folder_that_turns_into_a_link_leads_nowhere(
        self, files: Files, work: Path, tmp_path: Path
    ) -> None:
        (work / "folder").mkdir()
        (work / "folder/token").write_text("mine\n")
        (work / "link").symlink_to(tmp_path / "home")
        seen: set[str] = set()

        def swap() -> None:
            for name in ("folder", "link") * 3000:
                (work / name).rename(work / "here")
                (work / "here").rename(work / name)

        swapping = asyncio.create_task(asyncio.to_thread(swap))
        while not swapping.done():
            try:
                seen.update((await files.read(within(work), "here/token")).lines)
            except FileError:
                seen.add("refused")
        await swapping
        assert seen <= {"mine", "refused"}
