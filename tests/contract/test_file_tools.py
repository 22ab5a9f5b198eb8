"""The file tools on the paths and files of real projects. The model is told of all that it does not get."""

import os

import pytest
from support.images import png
from support.turns import TOOLS

from seams.files import tool
from seams.files.providers import local
from seams.kernel import Plugin, Row
from seams.shell.conformance import shell_tree
from seams.tools.conformance import PlainTurn

pytestmark = pytest.mark.anyio

LATIN = "naïve tea\n".encode("cp1252")


@pytest.fixture(scope="module")
async def ctx(tmp_path_factory):
    rows = [Row("files-local", Plugin.of(local)), TOOLS, Row("file-tools", Plugin.of(tool))]
    async with shell_tree(tmp_path_factory.mktemp("home"), rows) as ctx:
        yield ctx


@pytest.fixture
def use(ctx, tmp_path):
    async def use(name, /, **arguments):
        result = await PlainTurn(ctx=ctx, folder=tmp_path).result(name, **arguments)
        return f"Error: {result.text}" if result.is_error else result.text

    return use


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


async def test_a_file_in_another_encoding_never_ends_up_in_two(use, tmp_path):
    (file := tmp_path / "menu").write_bytes(LATIN)
    assert "not UTF-8" in await use("read", path="menu")
    for old, new in (("tea", "café"), ("naïve", "plain"), ("na\ufffdve", "plain")):
        assert (await use("edit", path="menu", old=old, new=new)).startswith("Error: The file is not UTF-8")
    assert (await use("write", path="menu", content="na\ufffdve coffee\n")).startswith("Error: menu is not UTF-8")
    assert file.read_bytes() == LATIN
    await use("edit", path="menu", old="tea", new="coffee")
    assert file.read_bytes().decode("cp1252") == "naïve coffee\n"
    for pattern in ("naïve", "coffee"):
        assert "[Not UTF-8, so" in await use("grep", pattern=pattern)
    assert await use("grep", pattern="milk") == "No matches."
    assert "is now UTF-8" in await use("write", path="menu", content="café \n")


async def test_text_that_only_looks_damaged_is_read_as_it_is(use, tmp_path):
    (tmp_path / "file").write_text("\ufeffa \ufffd\n\ufeffb\n")
    assert await use("read", path="file") == "1\ta \ufffd\n2\t\ufeffb"


async def test_an_edit_that_changes_nothing_says_so(use, tmp_path):
    (tmp_path / "file").write_bytes(b"a\r\nb\r\n")
    for old, new in (("a", "a"), ("a\r\nb", "a\nb")):
        assert "changes nothing" in await use("edit", path="file", old=old, new=new)


async def test_line_ends_are_kept_line_by_line_and_a_change_of_them_is_told(use, tmp_path):
    (file := tmp_path / "mixed").write_bytes(b"a\r\na\na")
    await use("edit", path="mixed", old="a", new="b\nc", replace_all=True)
    assert file.read_bytes() == b"b\r\nc\r\nb\nc\nb\r\nc"
    assert "CRLF" in await use("write", path="mixed", content="one\n")
    file.write_bytes(b"a\rb\r")
    assert "carriage returns" in await use("read", path="mixed")


async def test_a_write_tells_of_hard_links_and_makes_no_file_of_a_folders_name(use, tmp_path):
    assert await use("write", path="one", content="a") == "Wrote one."
    os.link(tmp_path / "one", tmp_path / "two")
    assert "hard links" in await use("write", path="one", content="b")
    assert "names a folder" in await use("write", path="new/", content="")
    assert not (tmp_path / "new").exists()


async def test_a_search_names_what_it_could_not_look_at(use, tmp_path):
    files = {"src/wide.rc": "needle".encode("utf-16"), "src/min.js": b"x" * 2**20 + b"needle", "shared/a": b"needle"}
    lay_out(tmp_path, files | {f"src/{n}.bin": b"\0needle" for n in range(5)} | {f"src{'/d' * 102}/deep": b"needle"})
    lay_out(tmp_path, {".gitignore": b"build/\n", "src/build/out.js": b"needle"})
    (tmp_path / "src/lib").symlink_to("../shared")
    (tmp_path / "src/alias").symlink_to("../shared/a")
    assert (await use("grep", pattern="needle", path="src")).splitlines() == [
        "No matches.",
        "[Excluded by .gitignore, unless include_ignored is set: src/build.]",
        f"[More than 100 levels down, and not entered: src{'/d' * 101}.]",
        "[Symlinks, followed only when given as the path: src/alias, src/lib.]",
        "[Binary, and not searched: src/0.bin, src/1.bin, src/2.bin and 2 more.]",
        "[UTF-16, and not searched: src/wide.rc.]",
        "[Searched only in the first 1 MiB of a line: src/min.js.]",
    ]
    assert await use("grep", pattern="needle", path="src/lib") == "shared/a:1:needle"
    assert "src/lib" in await use("glob", pattern="src/lib/*")
    assert "include_ignored" in await use("glob", pattern="src/build/*.js")
    assert await use("glob", pattern="shared/*") == "shared/a"


async def test_globs_find_the_names_that_projects_have(use, tmp_path):
    names = ["app/[id]/page.tsx", "app/[...all].tsx", "app/b.test.tsx", "cafe\u0301.md", "!note", "b.txt"]
    lay_out(tmp_path, dict.fromkeys(names, b"x") | {".gitignore": b"\\!note\n[^a].txt\n"})
    found = {"app/[id]/*.ts[x]": names[0], r"app/\[id\]/*": names[0], "[...all].t*x": names[1], "caf\xe9*": names[3]}
    assert {pattern: await use("glob", pattern=pattern) for pattern in found} == found
    assert await use("glob", pattern="./*") == f".gitignore\napp/\n{names[3]}"
    assert await use("grep", pattern="^x", glob="!app", files_only=True) == names[3]
    assert await use("grep", pattern="x", glob=f"{tmp_path}/app/b.*", files_only=True) == names[2]
    assert "No file fits the glob" in await use("grep", pattern="x", glob="*.js,*.tsx")
    assert "cannot span lines" in await use("grep", pattern=r"x\ny")


async def test_a_line_of_context_that_is_cut_shows_it(use, tmp_path):
    (tmp_path / "file").write_text(f"{'a' * 500}\nneedle\n{'b' * 500}\n")
    assert [line[-1] for line in (await use("grep", pattern="needle", context=1)).splitlines()] == ["…", "e", "…"]


async def test_a_picture_is_shown_or_the_reason_is_given(ctx, use, tmp_path):
    lay_out(tmp_path, {"a.dat": png(), "tall.png": png(1, 8001), "big.png": png(padding=bytes(2**22)), "b.png": b"\0"})
    result = await PlainTurn(ctx=ctx, folder=tmp_path).result("read", path="a.dat")
    assert (result.text, result.images[0].data) == ("[Image: a.dat, image/png, 2x3 pixels]", png())
    for name, reason in {"tall.png": "8000 a side", "big.png": "3.75 MiB", "b.png": "binary"}.items():
        assert reason in await use("read", path=name)
