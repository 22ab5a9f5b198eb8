"""A spill store in a folder."""

import asyncio
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from seams.errors import NotFound, Unavailable
from seams.runtime import atomic_files
from seams.spill.deadline import Deadline
from seams.spill.definition import SpillStore

T = TypeVar("T")

THREADS = 8


class FolderStore(SpillStore):
    """It writes its files itself, because obstore's local store does not sync them to disk."""

    def __init__(self, path: Path) -> None:
        self.url = str(path)
        self._path = path
        # A mount that hangs keeps each thread that touches it, so those are not the ones that all else shares.
        self._threads = ThreadPoolExecutor(THREADS, "spill")
        self._in_time = Deadline(
            self.url, lambda: asyncio.get_running_loop().run_in_executor(self._prober, os.statvfs, path)
        )
        self._prober = ThreadPoolExecutor(1, "spill-probe")

    async def put(self, key: str, data: bytes) -> None:
        await self._do(lambda: self._write(self._path / key, data))

    async def get(self, key: str, start: int, end: int) -> bytes:
        def read() -> bytes:
            try:
                with (self._path / key).open("rb") as file:
                    return os.pread(file.fileno(), end - start, start)
            except FileNotFoundError:
                raise NotFound(f"The spill store at {self.url} has lost the object {key}.") from None

        return await self._do(read)

    async def has(self, key: str) -> bool:
        return await self._do((self._path / key).exists)

    async def delete(self, folder: str) -> None:
        # Another worker may be deleting it too, so an error counts only if the folder is still there.
        await self._do(lambda: shutil.rmtree(self._path / folder, ignore_errors=True))
        if await self.has(folder):
            await self._do(lambda: shutil.rmtree(self._path / folder))

    def _write(self, path: Path, data: bytes) -> None:
        new = not path.parent.is_dir()
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with atomic_files.replacing(path) as file:
            file.write(data)
            os.fchmod(file.fileno(), 0o640)
        if new:
            atomic_files.sync_folder(self._path)

    async def _do(self, work: Callable[[], T]) -> T:
        try:
            return await self._in_time(asyncio.get_running_loop().run_in_executor(self._threads, work))
        except OSError as error:
            raise Unavailable(
                f"The spill store at {self.url} failed: {error.strerror}. Check SEAMS_SPILL_URL."
            ) from error
