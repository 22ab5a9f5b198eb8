"""The worker's ends of the two named pipes to a workflow's process."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from seams.errors import TooLarge
from seams.functions import exchange
from seams.records.functions import MAX_VALUE_BYTES

MAX_UNREAD = 2 * MAX_VALUE_BYTES
"""A process sends one call and waits for its outcome, so this is also the limit of a call."""


class Pipes:
    """Both are opened both ways, so that neither side waits for the other to open them."""

    def __init__(self, folder: Path) -> None:
        self._loop = asyncio.get_running_loop()
        self._requests, self._replies = (self._made(folder / name) for name in (exchange.REQUESTS, exchange.REPLIES))
        self._reader = asyncio.StreamReader(MAX_UNREAD)
        self._unread = 0
        self._unsent = memoryview(b"")
        self._loop.add_reader(self._requests, self._read)

    @staticmethod
    def _made(path: Path) -> int:
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            self._unread += len(data := os.read(self._requests, 1 << 16))
            if self._unread <= MAX_UNREAD:
                self._reader.feed_data(data)
            else:
                self._loop.remove_reader(self._requests)
                self._reader.set_exception(TooLarge(f"A workflow's call may have {MAX_UNREAD >> 20} MiB."))

    async def receive(self) -> bytes:
        line = await self._reader.readline()
        self._unread -= len(line)
        return line

    def send(self, line: bytes) -> None:
        self._unsent = memoryview(line)
        self._write()
        if self._unsent:
            self._loop.add_writer(self._replies, self._write_more)

    def _write(self) -> None:
        with suppress(BlockingIOError):
            self._unsent = self._unsent[os.write(self._replies, self._unsent) :]

    def _write_more(self) -> None:
        self._write()
        if not self._unsent:
            self._loop.remove_writer(self._replies)

    def close(self) -> None:
        self._loop.remove_reader(self._requests)
        self._loop.remove_writer(self._replies)
        os.close(self._requests)
        os.close(self._replies)
