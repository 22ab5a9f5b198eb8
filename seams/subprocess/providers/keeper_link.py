"""A connection to the keeper of a folder, which is started if there is none."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import cast

import seams
from seams.keeper.protocol import SOCKET, SPOOL, VERSION, Decoder, Message, encode
from seams.subprocess.definition import ProcessError

CONNECT_SECONDS = 20
SILENT_SECONDS = 30
LONGEST_SOCKET_PATH = 100
LOG = "log"

_KEEPER = "import sys; sys.path.append(sys.argv[1]); from seams.keeper.main import main; main(sys.argv[2])"


class Link(asyncio.Protocol):
    """Requests raise `ConnectionError` once the keeper is gone, and `ProcessError` if it stays silent."""

    def __init__(self, on_state: Callable[[Message], None]) -> None:
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.outdated = False
        """The keeper is from a release that does not mask."""
        self.pid: int | None = None
        self._on_state = on_state
        self._timer: asyncio.TimerHandle | None = None
        self._silent = 0
        self._decoder = Decoder()
        self._ids = count()
        self._unsent: list[bytes] = []
        self._replies: dict[int, asyncio.Future[Message]] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._silent = 0
        for message in self._decoder.feed(data):
            if "state" in message:
                self._on_state(message["state"])
            if (reply := self._replies.pop(message.get("id", -1), None)) and not reply.done():
                reply.set_result(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(ConnectionResetError())

    @property
    def busy(self) -> bool:
        return bool(self._replies)

    def tell(self, request: Message) -> None:
        if self.transport.is_closing():
            raise ConnectionResetError
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(encode(request))

    def _flush(self) -> None:
        """What one pass of the event loop has to say goes in one write, which wakes the keeper once."""
        unsent, self._unsent = self._unsent, []
        if unsent and not self.transport.is_closing():
            self.transport.write(b"".join(unsent))

    async def ask(self, request: Message) -> Message:
        self.tell({"id": (id := next(self._ids)), **request})
        self._replies[id] = asyncio.get_running_loop().create_future()
        self._timer = self._timer or asyncio.get_running_loop().call_later(1, self._tick)
        return await self._replies[id]

    def _tick(self) -> None:
        """It counts ticks and reads no clock, so that a pause of this process is not taken for the keeper's."""
        self._silent += 1
        if self._silent > SILENT_SECONDS:
            silence = f"The keeper (process {self.pid}) has not answered for {SILENT_SECONDS}s."
            while self._replies:
                if not (reply := self._replies.popitem()[1]).done():
                    reply.set_exception(ProcessError(f"{silence} Check whether it is stopped, or its disk hangs."))
        if self._replies and not self.closed.done():
            self._timer = asyncio.get_running_loop().call_later(1, self._tick)
        else:
            self._timer, self._silent = None, 0

    async def close(self) -> None:
        """Returns once a keeper with nothing left to keep has exited."""
        if not self.transport.is_closing():
            with suppress(OSError):
                self._flush()
                self.transport.write_eof()
            await asyncio.wait([self.closed], timeout=CONNECT_SECONDS)
        self.transport.abort()


async def connect(folder: Path, limits: Message, on_state: Callable[[Message], None]) -> Link:
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            # A keeper that is just exiting hangs up, and so does a new one that finds the folder still locked.
            for attempt in range(8):
                with suppress(ConnectionError):
                    return await _greet(folder, limits, on_state)
                await asyncio.sleep(0.01 * 2**attempt)
            problem = "it exits at once"
    except TimeoutError:
        problem = "it does not answer"
    except OSError as error:
        problem = str(error)
    raise ProcessError(f"Cannot reach the keeper of {folder}: {problem}. See {folder / LOG}.")


async def _greet(folder: Path, limits: Message, on_state: Callable[[Message], None]) -> Link:
    peer = await asyncio.to_thread(lambda: _dial(folder) or _launch(folder))
    _, link = await asyncio.get_running_loop().create_unix_connection(lambda: Link(on_state), sock=peer)
    try:
        hello = await link.ask({"op": "hello", "version": VERSION, **limits})
        link.pid, link.outdated = hello["pid"], not hello.get("masks")
        if hello["version"] != VERSION:
            raise ProcessError(
                f"The keeper of {folder} (process {hello['pid']}) is from a release that this one cannot talk to. "
                "It exits after its last job. Until then, start this worker under another name."
            )
    except BaseException:
        link.transport.abort()
        raise
    return link


def _dial(folder: Path) -> socket.socket | None:
    peer = socket.socket(socket.AF_UNIX)
    try:
        if len(bytes(folder / SOCKET)) <= LONGEST_SOCKET_PATH:
            peer.connect(str(folder / SOCKET))
        else:
            with tempfile.TemporaryDirectory(dir="/tmp") as short:
                Path(short, SOCKET).symlink_to(folder / SOCKET)
                peer.connect(f"{short}/{SOCKET}")
    except OSError:
        peer.close()
        return None
    return peer


def _launch(folder: Path) -> socket.socket:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / SPOOL).mkdir(exist_ok=True)
    ours, theirs = socket.socketpair()
    with ours, theirs, (folder / LOG).open("ab") as log:
        argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _KEEPER, str(Path(seams.__file__).parents[1])]
        subprocess.run(
            [*argv, str(folder)], stdin=theirs.fileno(), stdout=log, stderr=log, env={}, start_new_session=True
        )
        return ours.dup()
