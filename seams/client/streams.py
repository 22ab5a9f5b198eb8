"""Calls that last: each goes on where it left off when the API comes back. They deal in plain JSON."""

import json
from collections.abc import AsyncGenerator
from time import monotonic
from typing import Any

from seams.client.connection import Connection, Fields, Outage, Silent, segment
from seams.errors import Unavailable

HOLD_SECONDS = 30
"""How long one request waits for a run to end."""


def is_final(run: Fields) -> bool:
    return run["state"] not in ("waiting", "queued", "running")


async def get_run(api: Connection, run_id: str, wait: float | None = None) -> dict[str, Any]:
    run: dict[str, Any] = await api.call("GET", f"/runs/{segment(run_id)}", query={"wait": wait or None})
    return run


async def wait(api: Connection, run_id: str, timeout: float | None = None) -> dict[str, Any]:
    deadline = monotonic() + (float("inf") if timeout is None else timeout)
    while not is_final(run := await get_run(api, run_id, round(max(0, min(HOLD_SECONDS, deadline - monotonic())), 3))):
        if monotonic() >= deadline:
            raise TimeoutError(f"{run['id']} is still {run['state']} after {timeout:g}s")
    return run


async def download(api: Connection, path: str, query: Fields, headers: Fields) -> AsyncGenerator[bytes, None]:
    """A body that has no offset to resume from: what was yielded before a break is read again and dropped."""
    outage, yielded = Outage(api), 0
    while True:
        try:
            async with api.open("GET", path, query=query, headers=headers) as response, api.body(response) as body:
                position = 0
                async for chunk in body:
                    position += len(chunk)
                    if position > yielded:
                        fresh, yielded = chunk[yielded - position :], position
                        outage.end()
                        yield fresh
            return
        except Unavailable as error:
            await outage.endure(error)


async def output(
    api: Connection, run_id: str, stream: str, *, attempt: int | None = None, offset: int = 0, follow: bool = False
) -> AsyncGenerator[bytes, None]:
    """The bytes of one attempt, by default the current one. With `follow`, also all that comes until the run ends."""
    outage, path = Outage(api), f"/runs/{segment(run_id)}/output"
    ended = False
    while True:
        query = {"stream": stream, "attempt": attempt, "offset": offset, "follow": "true" if follow else None}
        try:
            async with api.open("GET", path, query=query) as response, api.body(response) as body:
                outage.end()
                named = (int(value) for name, value in response.headers if name.lower() == b"seams-attempt")
                attempt = attempt or next(named, 1)
                async for chunk in body:
                    offset += len(chunk)
                    yield chunk
        except Unavailable as error:
            if not (follow and isinstance(error, Silent)):
                await outage.endure(error)
            continue
        if not follow:
            return
        run = await get_run(api, run_id, wait=1)
        if run["attempt"] > attempt:
            attempt, offset = attempt + 1, 0
        elif is_final(run):
            # Output that the spill store refused comes after the end, so a stream that was short is read once more.
            if ended or offset >= (run.get(stream) or {}).get("bytes", 0):
                return
            ended = True


async def events(
    api: Connection, session_id: str, *, after: int = 0, run_id: str | None = None
) -> AsyncGenerator[tuple[str, dict[str, Any]], None]:
    """Each event's type and JSON, and live deltas. It ends with the turn `run_id`, and otherwise never."""
    outage, path = Outage(api), f"/sessions/{segment(session_id)}/events"
    turn_over = False
    while True:
        headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
        try:
            async with api.open("GET", path, query={"run_id": run_id}, headers=headers) as response:
                outage.end()
                async with api.body(response) as body:
                    parser = _EventParser()
                    async for chunk in body:
                        for kind, data in parser.feed(chunk):
                            after = data.get("seq", after)
                            turn_over = turn_over or kind == "turn-ended"
                            yield kind, data
            if run_id and turn_over:
                return
            # An API that shuts down also ends the stream, so a turn found to be over is read once more.
            if not (turn_over := bool(run_id and is_final(await get_run(api, run_id)))):
                await outage.endure(Unavailable("The service ended the stream of events."))
        except Unavailable as error:
            await outage.endure(error)


class _EventParser:
    """Server-sent events whose data is one line of JSON, as the API writes them."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> list[tuple[str, dict[str, Any]]]:
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        found = []
        for line in lines:
            name, colon, value = bytes(line).partition(b":")
            if colon:
                self._fields[name] = value.strip()
            elif b"data" in self._fields:
                found.append((self._fields.get(b"event", b"message").decode(), json.loads(self._fields[b"data"])))
                self._fields = {}
        return found
