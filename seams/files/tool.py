"""The tools `read`, `write`, `edit`, `glob` and `grep`."""

import re
from typing import Annotated

from pydantic import Field

from seams.files.definition import MAX_RESULTS, Access, Files, Found, Grep, NotText, Search
from seams.kernel import Context
from seams.records.options import SandboxMode
from seams.sandbox.definition import Confinement
from seams.tools.decorator import tool, tool_of
from seams.tools.definition import ToolCall, ToolResult, Tools, Turn
from seams.tools.worlds import in_world_of

inject = (Tools, Files)

FilePath = Annotated[str, Field(min_length=1, max_length=4096, description="Absolute, or from the working folder")]
Limit = Annotated[int, Field(ge=1, le=MAX_RESULTS)]


async def _reach(call: ToolCall) -> tuple[Files, Access]:
    folders = await call.turn.folders()
    return call.turn.ctx[Files], Access(Confinement(call.turn.sandbox, folders.root), folders.cwd)


def _asks(call: ToolCall) -> str | None:
    """Hooks run unasked, and a Makefile that the agent wrote would decide what they do."""
    return (
        "No sandbox works on this worker, so what this writes may run with full access."
        if call.turn.unconfined
        else None
    )


def _listing(found: Found) -> str:
    rows = []
    for hit in found.hits:
        mark = ":" if hit.matched else "-"
        path = hit.path if hit.path.isprintable() else repr(hit.path)
        rows.append(f"{path}{mark}{hit.line}{mark}{hit.text}" if hit.line else path)
    if found.stopped:
        rows.append(f"[Stopped early: {found.stopped}. Narrow the search.]")
    return "\n".join([*(rows or ["No matches."]), *(f"[{remark}]" for remark in found.remarks)])


def _rooted(path: str, pattern: str) -> tuple[str, str]:
    """Where to start, and the pattern from there, for one that may itself begin outside `path`."""
    if not (outside := re.match(r"(/|~/|\.\./)([^*?\[{/]*/)*", pattern)):
        return path, pattern
    folder = outside[0]
    return f"{path}/{folder}" if folder[0] == "." else folder, f"./{pattern.removeprefix(folder) or '*'}"


@tool(repeatable=True, parallel=True)
async def read(
    call: ToolCall,
    path: FilePath,
    offset: Annotated[int, Field(ge=1, le=2**53, description="The first line, from 1")] = 1,
    limit: Annotated[int, Field(ge=1, le=2**53, description="How many lines")] = 2000,
) -> str | ToolResult:
    """Read a text file, or look at a PNG, JPEG, GIF or WebP image.

    Each line is shown after its number and a tab, which are not part of the file.
    """
    files, access = await _reach(call)
    try:
        excerpt = await files.read(access, path, offset, limit)
    except NotText:
        if image := await files.image(access, path):
            return ToolResult(image.caption, images=(image,))
        raise
    rows = [f"{number}\t{line}" for number, line in enumerate(excerpt.lines, offset)]
    if excerpt.more:
        rows.append(f"[The file goes on. Read on with offset={offset + len(rows)}.]")
    rows += [f"[{remark}]" for remark in excerpt.remarks]
    return "\n".join(rows) or ("[The file is empty.]" if offset == 1 else f"[The file ends before line {offset}.]")


@tool(repeatable=True, asks=_asks)
async def write(call: ToolCall, path: FilePath, content: str) -> str:
    """Create a file, and the folders above it, or replace all of one. To change a part, use edit."""
    files, access = await _reach(call)
    remark = await files.write(access, path, content)
    return f"Wrote {path}. {remark}" if remark else f"Wrote {path}."


@tool(asks=_asks)
async def edit(call: ToolCall, path: FilePath, old: str, new: str, replace_all: bool = False) -> str:
    """Replace the exact text `old` in a file by `new`. It must occur once, unless `replace_all` is set."""
    files, access = await _reach(call)
    count = await files.edit(access, path, old, new, replace_all)
    return f"Replaced {count} {'occurrence' if count == 1 else 'occurrences'} in {path}."


@tool(repeatable=True, parallel=True)
async def glob(
    call: ToolCall, pattern: str, path: FilePath = ".", include_ignored: bool = False, limit: Limit = 200
) -> str:
    """List files and folders below `path` that match a glob, such as `src/**/*.{js,ts}`.

    A pattern without a slash matches at any depth; `./*` lists one folder.
    The folder .git, and what .gitignore excludes, are left out.
    """
    files, access = await _reach(call)
    return _listing(await files.glob(access, Search(*_rooted(path, pattern), include_ignored, limit)))


@tool(repeatable=True, parallel=True)
async def grep(
    call: ToolCall,
    pattern: str,
    path: FilePath = ".",
    glob: Annotated[str, Field(description="Search only the files that match, such as *.py or !*.min.js")] = "**",
    ignore_case: bool = False,
    context: Annotated[int, Field(ge=0, le=20, description="Lines to show around each match")] = 0,
    files_only: bool = False,
    include_ignored: bool = False,
    limit: Limit = 100,
) -> str:
    """Find the lines that match a regular expression, in a file or below a folder, as `path:line:text`.

    Binary files, the folder .git, and what .gitignore excludes, are left out.
    """
    files, access = await _reach(call)
    search = Search(*_rooted(path, glob), include_ignored, limit)
    return _listing(await files.grep(access, search, Grep(pattern, ignore_case, context, files_only)))


def apply(ctx: Context, config: object) -> None:
    def may_write(turn: Turn) -> bool:
        return turn.sandbox is not SandboxMode.READ_ONLY

    ctx[Tools].register(ctx, *(in_world_of(Files, tool_of(each)) for each in (read, glob, grep)))
    ctx[Tools].register(ctx, *(in_world_of(Files, tool_of(each), may_write) for each in (write, edit)))
