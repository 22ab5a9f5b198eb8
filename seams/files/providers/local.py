"""The files of this host."""

import asyncio
import os
import stat
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, TypeVar

from seams.errors import SeamsError
from seams.files import text
from seams.files.definition import MAX_EDIT_BYTES, Access, Excerpt, FileError, Files, Found, Grep, NotText, Search
from seams.files.providers.confined import Disk, Entry
from seams.files.providers.search import DiskSearch
from seams.kernel import Context
from seams.records.images import MAX_IMAGE_BYTES, ImageFile, media_type_of
from seams.runtime import atomic_files
from seams.runtime.host import Host
from seams.runtime.job_user import JobUser, acting_as
from seams.sandbox.definition import Sandbox

inject = (Host, Sandbox)

T = TypeVar("T")


class LocalFiles(Files):
    def __init__(self, sandbox: Sandbox, user: JobUser | None = None) -> None:
        self._sandbox, self._user = sandbox, user

    async def read(self, access: Access, path: str, first: int = 1, count: int = 2000) -> Excerpt:
        def read(disk: Disk) -> Excerpt:
            with disk.find(path) as entry, _open_text(entry) as file:
                return text.excerpt(file, first, count)

        return await self._on_disk(access, path, read)

    async def image(self, access: Access, path: str) -> ImageFile | None:
        def read(disk: Disk) -> ImageFile | None:
            with disk.find(path) as entry, entry.open() as file:
                data = file.read(MAX_IMAGE_BYTES + 1)
            try:
                return ImageFile.of(data, path) if media_type_of(data) else None
            except SeamsError as error:
                raise FileError(str(error)) from None

        return await self._on_disk(access, path, read)

    async def write(self, access: Access, path: str, text: str) -> str | None:
        return await self._on_disk(access, path, lambda disk: _write(disk, path, text))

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
        return await self._on_disk(access, search.path, lambda disk: DiskSearch(disk, search).glob())

    async def grep(self, access: Access, search: Search, grep: Grep) -> Found:
        return await self._on_disk(access, search.path, lambda disk: DiskSearch(disk, search).grep(grep))

    async def _on_disk(self, access: Access, path: str, work: Callable[[Disk], T]) -> T:
        def as_commands_would() -> T:
            disk = Disk(access, self._sandbox.hidden())
            with acting_as(self._user):
                return work(disk)

        try:
            return await asyncio.to_thread(as_commands_would)
        except OSError as error:
            raise FileError(f"{path:.200}: {error.strerror}.") from None
        except ValueError as error:  # A NUL in the path, or a lone surrogate in the text.
            raise FileError(f"{path!r:.200}: {error}.") from None


def _open_text(entry: Entry) -> BinaryIO:
    file = entry.open()
    if text.is_binary(file.read(text.SNIFF_BYTES)):
        size = os.fstat(file.fileno()).st_size
        file.close()
        raise NotText(f"{entry.path} is binary or UTF-16, {size} bytes. Use a command, such as od or iconv.")
    file.seek(0)
    return file


def _write(disk: Disk, path: str, content: str) -> str | None:
    given = content.encode()  # Text that cannot be stored is refused before any folder is made.
    if os.path.basename(path) in ("", ".", ".."):
        raise FileError(f"{path} names a folder. Give the path of a file, and the folders above it are made too.")
    with disk.find(path, write=True, make_folders=True) as entry:
        before = b""
        if entry.status:
            with entry.open() as file:
                before = file.read(MAX_EDIT_BYTES)
        binary = text.is_binary(before)
        foreign = binary or (len(before) < MAX_EDIT_BYTES and not text.is_utf_8(before))
        if foreign and "\ufffd" in content:
            raise FileError(f"{path} is not UTF-8, and each \ufffd would destroy a character of it. {text.CONVERT}")
        data = text.encode_like(content, b"" if binary else before)
        _store(entry, BOM_UTF8 + data.removeprefix(BOM_UTF8) if before.startswith(BOM_UTF8) else data)
    remarks = {
        "It was binary or in another encoding, and is now UTF-8.": foreign,
        "Its lines end in CRLF, as its first did before.": data != given,
        "It had other names, as hard links, and those keep the old content.": entry.status
        and entry.status.st_nlink > 1,
    }
    return " ".join(remark for remark, applies in remarks.items() if applies) or None


def _store(entry: Entry, data: bytes) -> None:
    if entry.status and not os.access(entry.name, os.W_OK, dir_fd=entry.folder, effective_ids=True):
        raise FileError(f"{entry.path} is write-protected. Change its permissions first.")
    with atomic_files.replacing(entry.name, 0o666, entry.folder) as file:
        if entry.status:
            with suppress(PermissionError):
                os.fchown(file.fileno(), entry.status.st_uid, entry.status.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(entry.status.st_mode) & 0o777)
        file.write(data)


def apply(ctx: Context, config: object) -> None:
    ctx.provide(Files, LocalFiles(ctx[Sandbox], ctx[Host].job_user))
