"""The files of this host."""

import asyncio
import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from time import monotonic
from typing import BinaryIO, TypeVar

from seams import durable
from seams.files import globs, text
from seams.files.definition import MAX_EDIT_BYTES, Access, Excerpt, FileError, Files, Found, Grep, Hit, Search
from seams.files.providers.confined import Disk, Entry
from seams.kernel import Context
from seams.sandbox.definition import Sandbox

inject = (Sandbox,)

SEARCH_SECONDS = 20

T = TypeVar("T")


class LocalFiles(Files):
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def read(self, access: Access, path: str, first: int = 1, count: int = 2000) -> Excerpt:
        def read(disk: Disk) -> Excerpt:
            with disk.find(path) as entry, _open_text(entry) as file:
                return text.excerpt(file, first, count)

        return await self._on_disk(access, path, read)

    async def write(self, access: Access, path: str, text: str) -> None:
        await self._on_disk(access, path, lambda disk: _write(disk, path, text))

    async def edit(self, access: Access, path: str, old: str, new: str, every: bool = False) -> int:
        def edit(disk: Disk) -> int:
            with disk.find(path, write=True) as entry:
                with _open_text(entry) as file:
                    data = file.read(MAX_EDIT_BYTES + 1)
                if len(data) > MAX_EDIT_BYTES:
                    raise FileError(
                        f"{path} is over {MAX_EDIT_BYTES >> 20} MiB. Change it with a command, such as sed."
                    )
                data, count = text.replace(data, old, new, every)
                _store(entry, data)
                return count

        return await self._on_disk(access, path, edit)

    async def glob(self, access: Access, search: Search) -> Found:
        def names(path: str, entry: Entry) -> Iterator[Hit]:
            yield Hit(f"{path}/" if entry.is_folder else path)

        return await self._on_disk(access, search.path, lambda disk: _collect(_hits(disk, search, names), search.limit))

    async def grep(self, access: Access, search: Search, grep: Grep) -> Found:
        def run(disk: Disk) -> Found:
            pattern = text.compile_pattern(grep)

            def lines(path: str, entry: Entry) -> Iterator[Hit | None]:
                if not entry.is_file:
                    return
                with suppress(OSError, FileNotText), _open_text(entry) as file:
                    for hit in text.matches(path, file, pattern, grep.context):
                        if hit and grep.files_only:
                            yield Hit(path)
                            return
                        yield hit

            return _collect(_hits(disk, search, lines), search.limit)

        return await self._on_disk(access, search.path, run)

    async def _on_disk(self, access: Access, path: str, work: Callable[[Disk], T]) -> T:
        try:
            return await asyncio.to_thread(lambda: work(Disk(access, self._sandbox.hidden())))
        except OSError as error:
            raise FileError(f"{path:.200}: {error.strerror}.") from None
        except ValueError as error:  # A NUL in the path, or a lone surrogate in the text.
            raise FileError(f"{path!r:.200}: {error}.") from None


class FileNotText(FileError):
    pass


def _open_text(entry: Entry) -> BinaryIO:
    file = entry.open()
    if text.is_binary(file.read(text.SNIFF_BYTES)):
        size = os.fstat(file.fileno()).st_size
        file.close()
        raise FileNotText(f"{entry.path} is binary or UTF-16, {size} bytes. Use a command, such as od or iconv.")
    file.seek(0)
    return file


def _write(disk: Disk, path: str, content: str) -> None:
    content.encode()  # Text that cannot be stored is refused before any folder is made.
    with disk.find(path, write=True, make_folders=True) as entry:
        before = b""
        if entry.status:
            with entry.open() as file:
                before = file.read(text.SNIFF_BYTES)
        data = text.encode_like(content, b"" if text.is_binary(before) else before)
        _store(entry, BOM_UTF8 + data.removeprefix(BOM_UTF8) if before.startswith(BOM_UTF8) else data)


def _store(entry: Entry, data: bytes) -> None:
    if entry.status and not os.access(entry.name, os.W_OK, dir_fd=entry.folder):
        raise FileError(f"{entry.path} is write-protected. Change its permissions first.")
    with durable.replacing(entry.name, 0o666, entry.folder) as file:
        if entry.status:
            with suppress(PermissionError):
                os.fchown(file.fileno(), entry.status.st_uid, entry.status.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(entry.status.st_mode) & 0o777)
        file.write(data)


def _hits(
    disk: Disk, search: Search, within: Callable[[str, Entry], Iterator[Hit | None]]
) -> Generator[Hit | None, None, None]:
    """None for each step that found nothing."""
    patterns = globs.expand(search.glob)
    with disk.find(search.path) as start:
        if not start.status:
            raise FileError(f"{search.path}: No such file or directory.")
        depth = len(start.path.parts) - (not start.is_folder)
        for entry in disk.walk(start, search.include_ignored) if start.is_folder else [start]:
            yield None
            if any(pattern.matches(entry.path.parts[depth:]) for pattern in patterns):
                path = entry.path.relative_to(disk.cwd) if entry.path.is_relative_to(disk.cwd) else entry.path
                yield from within(bytes(path).decode(errors="replace"), entry)


def _collect(steps: Generator[Hit | None, None, None], limit: int) -> Found:
    hits: list[Hit] = []
    deadline = monotonic() + SEARCH_SECONDS
    with closing(steps):
        for hit in steps:
            if hit and len(hits) == limit:
                return Found(hits, f"there are more than {limit} results")
            if hit:
                hits.append(hit)
            if monotonic() > deadline:
                return Found(hits, f"it took more than {SEARCH_SECONDS} seconds")
    return Found(hits)


def apply(ctx: Context, config: object) -> None:
    ctx.provide(Files, LocalFiles(ctx[Sandbox]))
