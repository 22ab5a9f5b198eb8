"""A worker's ends of two named pipes, over which it exchanges lines with a process that the keeper has started."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from seams.errors import TooLarge


class Pipes:
    """Both are opened both ways, so that neither side waits for the other to open them."""

    def __init__(self, incoming: Path, outgoing: Path, longest: int) -> None:
        """A line that comes in may have `longest` bytes."""
        self._loop, self._longest = asyncio.get_running_loop(), longest
        self._incoming, self._outgoing = self._made(incoming), self._made(outgoing)
        self._unread, self._unsent = bytearray(), bytearray()
        self._readable = asyncio.Event()
        self._sending = self._receiving = True

    @staticmethod
    def _made(path: Path) -> int:
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    async def receive(self) -> bytes:
        """The next line. Nothing is read meanwhile, so a process that writes too fast waits. Empty at the end."""
        end = self._unread.find(b"\n") + 1
        while not end and len(self._unread) <= self._longest and (data := await self._read()):
            self._unread += data
            end = self._unread.find(b"\n", -len(data)) + 1
        if (end := end or len(self._unread)) > self._longest:
            raise TooLarge(f"A message to the worker may have {self._longest >> 20} MiB.")
        line = bytes(self._unread[:end])
        del self._unread[:end]
        return line

    async def _read(self) -> bytes:
        while self._incoming >= 0:
            with suppress(BlockingIOError):
                return os.read(self._incoming, 1 << 16)
            if not self._receiving:
                break
            self._readable.clear()
            self._loop.add_reader(self._incoming, self._on_readable)
            await self._readable.wait()
        return b""

    def _on_readable(self) -> None:
        self._loop.remove_reader(self._incoming)
        self._readable.set()

    @property
    def unsent(self) -> int:
        """The bytes that wait for the process to read."""
        return len(self._unsent)

    def send(self, line: bytes) -> None:
        if self._sending:
            self._unsent += line
            self._write()

    def _write(self) -> None:
        with suppress(BlockingIOError):
            del self._unsent[: os.write(self._outgoing, self._unsent)]
        if self._unsent:
            self._loop.add_writer(self._outgoing, self._write)
        else:
            self._loop.remove_writer(self._outgoing)

    def end_sending(self) -> None:
        """The process reads the end of its input."""
        if self._sending:
            self._sending = False
            self._loop.remove_writer(self._outgoing)
            os.close(self._outgoing)

    def end_receiving(self) -> None:
        """The process has ended, which a pipe that is open both ways does not show. What it wrote is still read."""
        self._receiving = False
        self._readable.set()

    def close(self) -> None:
        self.end_sending()
        self.end_receiving()
        self._loop.remove_reader(self._incoming)
        os.close(self._incoming)
        self._incoming = -1
