"""Processes that the keeper runs, so that they can outlive this worker."""

import asyncio
import os
import re
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from seams.keeper.protocol import SPOOL, STREAMS, Message
from seams.kernel import Context
from seams.records.runs import Stream
from seams.runtime.host import Host
from seams.runtime.open_files import inherited_limit
from seams.runtime.supervision import shielded
from seams.subprocess.definition import (
    Chunk,
    Lifetime,
    Outcome,
    Process,
    ProcessError,
    ProcessSpec,
    Subprocess,
    TooLate,
)
from seams.subprocess.providers.keeper_link import Link, connect

inject = (Host,)

CHUNK_BYTES = 1 << 20
_KEY = re.compile(r"[A-Za-z0-9_.-]{1,200}")
_OUTCOME_FIELDS = {each.name for each in fields(Outcome)}


class Progress:
    """What the keeper last said of one process."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.sizes = [0, 0]
        self.unwritten = [b"", b""]
        self.began = self.masked = False
        self.outcome: Outcome | None = None
        self.held = False
        """Whether it ends when the plugin unloads."""
        self.discarded = False
        self.unwatched = False
        self._changed = asyncio.Event()

    def update(self, state: Message) -> None:
        self.sizes, self.began = state["sizes"], state["began"]
        self.masked = state.get("masked", False)
        self.unwritten = [b64decode(each) for each in state.get("unwritten", ("", ""))]
        ended = state["outcome"]
        self.outcome = Outcome(**{name: ended[name] for name in ended.keys() & _OUTCOME_FIELDS}) if ended else None
        self._changed.set()

    def lose(self) -> None:
        self.outcome = self.outcome or Outcome(lost=True)
        self._changed.set()

    def unwatch(self) -> None:
        self.unwatched = True
        self._changed.set()

    async def until(self, reached: Callable[[], object]) -> None:
        while not reached():
            if self.unwatched:
                raise ProcessError(f"The process {self.key} was left to the keeper. Attach to it again.")
            self._changed.clear()
            await self._changed.wait()


class KeptProcess(Process):
    def __init__(self, keeper: "KeeperClient", progress: Progress) -> None:
        self._keeper, self._progress = keeper, progress
        self.masked = progress.masked
        self._offsets = [0, 0]
        self._last = 1

    async def read(self) -> Chunk | None:
        progress = self._progress
        if self._unread() is not None:
            await asyncio.sleep(0)  # A long backlog must not starve the event loop.
        await progress.until(lambda: progress.outcome or self._unread() is not None)
        if progress.discarded or (index := self._unread()) is None:
            return None
        offset, size = self._offsets[index], progress.sizes[index]
        if offset >= size:
            data = progress.unwritten[index][offset - size :]
        else:
            data = self._keeper.spooled(progress.key, STREAMS[index], offset, min(size - offset, CHUNK_BYTES))
        self._offsets[index] += len(data)
        self._last = index
        return Chunk(Stream(STREAMS[index]), data)

    def _unread(self) -> int | None:
        """The streams take turns, so that a flood on one does not hide the other."""
        for index in (1 - self._last, self._last):
            if self._offsets[index] < self._progress.sizes[index] + len(self._progress.unwritten[index]):
                return index
        return None

    async def wait(self) -> Outcome:
        await self._progress.until(lambda: self._progress.outcome)
        assert self._progress.outcome
        return self._progress.outcome

    async def kill(self) -> bool:
        if self._progress.outcome:
            return False
        reply = await self._keeper.ask({"op": "kill", "key": self._progress.key})
        await self.wait()
        return bool(reply["killed"])

    async def release(self) -> str:
        self._progress.held = False
        await self._keeper.ask({"op": "release", "key": self._progress.key})
        return self._progress.key

    async def discard(self) -> None:
        await self.kill()
        self._keeper.forget(self._progress)


class KeeperClient(Subprocess):
    """It connects, and starts a keeper, at the first request."""

    def __init__(self, folder: Path, limits: Message) -> None:
        self._folder, self._limits = folder, limits
        self._link: Link | None = None
        self._connecting: asyncio.Task[Link] | None = None
        self._known: dict[str, Progress] = {}
        self._closed = False

    async def start(self, spec: ProcessSpec) -> Process:
        key = os.urandom(12).hex() if spec.key is None else spec.key
        if not _KEY.fullmatch(key):
            raise ProcessError(f"{key!r:.60} cannot be a process's key. Use up to 200 letters, digits, '_', '.', '-'.")
        request = {
            "op": "start",
            "key": key,
            "anonymous": spec.key is None,
            "argv": spec.argv,
            "cwd": os.path.abspath(spec.cwd),
            "env": dict(spec.env),
            "stdin": b64encode(spec.stdin).decode(),
            "timeout": spec.timeout and spec.timeout.total_seconds(),
            "lifetime": spec.lifetime,
            "denials": spec.denials,
            "terminal": spec.terminal,
            "relay": spec.relay,
            "masks": None if spec.masks is None else _encoded(spec.masks),
        }
        if spec.memory:
            request["memory"] = spec.memory
        if spec.start_by:
            request["start_by"] = spec.start_by
        if spec.user:
            # An older keeper would pass over the field, and it refuses an operation that it does not know.
            request |= {"op": "start-as", "user": [spec.user.uid, spec.user.gid, *spec.user.groups]}
        try:
            if problem := (reply := await self.ask(request)).get("error"):
                raise (TooLate if reply.get("late") else ProcessError)(f"Cannot start the command: {problem}.")
            process = KeptProcess(self, progress := self._known[key])
            await progress.until(lambda: progress.began or progress.outcome)
        except asyncio.CancelledError:
            if spec.key is None or spec.lifetime is Lifetime.FOREGROUND:  # Nobody will come back for it.
                self.forget(self._known.get(key) or Progress(key))
            raise
        except ProcessError:
            if key not in self._known:  # A keeper that was silent must not start it when it wakes.
                self.forget(Progress(key))
            raise
        if not progress.began and (end := progress.outcome) and not (end.timed_out or end.cancelled or end.unconfirmed):
            said = b"".join([chunk.data async for chunk in _chunks(process)]).decode(errors="replace").strip()
            await process.discard()
            raise ProcessError(f"Cannot start the command: {said[-1000:] or f'{spec.argv[0]} gave up silently'}")
        progress.held = True
        return process

    async def attach(self, handle: str) -> Process | None:
        reply = await self.ask({"op": "attach", "key": handle})
        if "state" in reply:
            progress = self._known[handle]
            progress.held = True
        elif reply["lost"]:
            (progress := Progress(handle)).lose()
        else:
            return None
        return KeptProcess(self, progress)

    async def handles(self) -> list[str]:
        keys = list((await self.ask({"op": "handles"}))["keys"])
        # A keeper lives for as long as it has a client. Left alone it exits, and the next request starts a new one.
        if (link := self._link) and link.outdated and not (keys or self._known or link.busy):
            self._link = None
            await link.close()
        return keys

    async def confirm(self, handles: Collection[str]) -> None:
        await self.ask({"op": "confirm", "keys": list(handles)})

    async def mask(self, values: Collection[bytes]) -> None:
        await self.ask({"op": "mask", "values": _encoded(values)})  # a keeper that does not mask refuses it

    async def ask(self, request: Message) -> Message:
        """Every request is safe to repeat, so one that a dying keeper left unanswered goes to the next."""
        for _ in range(3):
            link = self._link or await shielded(self._connect_soon())
            with suppress(ConnectionError):
                return await link.ask(request)
            await asyncio.wait([link.closed])
        raise ProcessError(f"The keeper keeps dying. See the log in {self._folder}.")

    def forget(self, progress: Progress) -> None:
        if not progress.discarded:
            progress.discarded = True
            self._known.pop(progress.key, None)
            if self._link:
                with suppress(ConnectionError):
                    self._link.tell({"op": "discard", "key": progress.key})

    def spooled(self, key: str, stream: str, offset: int, size: int) -> bytes:
        with suppress(FileNotFoundError), open(f"{self._folder}/{SPOOL}/{key}.{stream}", "rb", buffering=0) as file:
            if data := os.pread(file.fileno(), size, offset):
                return data
        raise ProcessError(f"The spooled {stream} of {key} was deleted from {self._folder} before it was read.")

    async def close(self) -> None:
        held = [KeptProcess(self, progress) for progress in self._known.values() if progress.held]
        await asyncio.gather(*(process.kill() for process in held), return_exceptions=True)
        self._closed = True
        if self._connecting:
            await asyncio.wait([self._connecting])
        if self._link:
            await self._link.close()
        for progress in self._known.values():
            progress.unwatch()

    def _update(self, state: Message) -> None:
        if (key := state["key"]) not in self._known:
            self._known[key] = Progress(key)
        self._known[key].update(state)

    def _connect_soon(self) -> asyncio.Task[Link]:
        if self._closed:
            raise ProcessError("The worker is shutting down, and starts no more commands.")
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return self._connecting

    async def _connect(self) -> Link:
        unfinished = [progress for progress in self._known.values() if not progress.outcome]
        try:
            link = await connect(self._folder, self._limits, self._update)
        except ProcessError:
            for progress in unfinished:
                progress.lose()
            raise
        with suppress(ConnectionError, ProcessError):
            for progress in unfinished:
                if "state" not in await link.ask({"op": "attach", "key": progress.key}):
                    progress.lose()
        self._link = link
        link.closed.add_done_callback(lambda _: self._disconnected(link))
        return link

    def _disconnected(self, link: Link) -> None:
        if self._link is not link:
            return
        self._link = None
        if not self._closed and any(not progress.outcome for progress in self._known.values()):
            self._connect_soon()


def _encoded(values: Collection[bytes]) -> list[str]:
    return [b64encode(value).decode() for value in values]


async def _chunks(process: Process) -> AsyncIterator[Chunk]:
    while chunk := await process.read():
        yield chunk


def apply(ctx: Context, config: object) -> None:
    host = ctx[Host]
    limits = {
        "lease": host.settings.lease.total_seconds(),
        "grace": host.settings.grace.total_seconds(),
        "cap": int(host.settings.output_cap),
        "floor": int(host.settings.disk_floor),
        "open_files": inherited_limit(),
        "cgroup": host.machine.cgroup and str(host.machine.cgroup),
    }
    client = KeeperClient(host.state.absolute() / "keeper", limits)
    ctx.effect(client.close)
    ctx.provide(Subprocess, client)
