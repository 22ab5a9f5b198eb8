"""The protocol's messages as lines on a pair of pipes. The SDK's own transport passes over junk, and has no limits."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, Protocol

from seams.errors import TooLarge
from seams.records.base import storable
from seams.runtime.pipes import Pipes

MAX_MESSAGE = 32 << 20
MAX_DEPTH = 64
MAX_UNREAD_REPLIES = 32 << 20


class Reader(Protocol):
    room: asyncio.Event
    """Messages are read only while it is set."""

    def weigh(self, size: int) -> None: ...


class Transport:
    """All text that comes in is masked, and is fit for the ledger."""

    def __init__(self, pipes: Pipes, mask: Callable[[str], str], reader: Reader) -> None:
        self._pipes, self._mask, self._reader = pipes, mask, reader
        self._replies = 0
        """Their bytes, since the agent last had read all."""
        self.junk: str | None = None
        """What the agent did, if that is why the stream has ended."""
        self.result: dict[str, Any] = {}
        """Of the latest response, with the fields that the SDK's models drop."""

    async def send(self, message: dict[str, Any]) -> None:
        line = json.dumps(message).encode() + b"\n"
        self._replies = (self._replies if self._pipes.unsent else 0) + (0 if "method" in message else len(line))
        self._pipes.send(line)

    async def receive(self) -> dict[str, Any] | None:
        try:
            while line := await self._line():
                if self._replies > MAX_UNREAD_REPLIES:
                    self.junk = "sends requests, and does not read the replies."
                    break
                if line.strip():
                    return self._decoded(line)
        except TooLarge:
            self.junk = f"sent a message of more than {MAX_MESSAGE >> 20} MiB."
        return None

    async def close(self) -> None:
        return

    async def _line(self) -> bytes:
        await asyncio.sleep(0)  # a flood must not keep the worker from its other runs
        await self._reader.room.wait()
        self._reader.weigh(len(line := await self._pipes.receive()))
        return line

    def _decoded(self, line: bytes) -> dict[str, Any] | None:
        try:
            message = self._cleaned(json.loads(line, parse_constant=str), 0)
        except (ValueError, RecursionError):
            message = None
        if not _is_message(message):
            shown = self._mask(line[: 1 << 16].decode(errors="replace")).strip()[:200]
            self.junk = f"printed something that is not a message of the protocol: {shown!r}."
            return None
        if isinstance(message.get("result"), dict):
            self.result = message["result"]
        return dict(message)

    def _cleaned(self, value: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError
        if isinstance(value, dict):
            return {self._cleaned(key, depth): self._cleaned(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list):
            return [self._cleaned(each, depth + 1) for each in value]
        return self._mask(storable(value).replace("\0", "\ufffd")) if isinstance(value, str) else value


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("jsonrpc") != "2.0":
        return False
    is_response = "id" in value and ("result" in value or isinstance(value.get("error"), dict))
    return is_response or isinstance(value.get("method"), str)
