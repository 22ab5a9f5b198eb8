"""Blobs in the spill store. A blob is known by its SHA-256, and many lie in one object, a pack."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from seams.errors import Expired, NotFound, SeamsError
from seams.ledger import Ledger, snapshots
from seams.ledger.snapshots import Location
from seams.records.ids import new_id
from seams.spill.definition import SpillStore

T = TypeVar("T")

CHUNK = 2**20
"""The most bytes of a file in one blob."""
PACK = 8 * 2**20
BLOBS_AT_ONCE = 4000
_GAP = 64 * 2**10
"""Reading so much that is not needed costs less than another request."""
_REQUESTS_AT_ONCE = 8
_PLAIN, _DEFLATED = b"\0", b"\1"

Attempt = Callable[[Callable[[], Awaitable[T]]], Awaitable[T]]


async def once(call: Callable[[], Awaitable[T]]) -> T:
    return await call()


def hash_of(data: bytes) -> str:
    return sha256(data).hexdigest()


def key_of(pack: str) -> str:
    return f"{pack}/blobs"


def batches(blobs: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    batch, size = dict[str, bytes](), 0
    for hash, data in blobs:
        batch[hash], size = data, size + len(data)
        if size >= PACK or len(batch) >= BLOBS_AT_ONCE:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


def _encoded(data: bytes) -> bytes:
    # Deflating what does not shrink is slow, so a large blob is judged by its start.
    if len(data) > 2**15 and len(zlib.compress(data[:4096], 1)) > 3600:
        return _PLAIN + data
    return min(_PLAIN + data, _DEFLATED + zlib.compress(data, 1), key=len)


def _packed(pack: str, blobs: Mapping[str, bytes]) -> tuple[bytes, list[Location]]:
    parts, contents, start = [], [], 0
    for hash, data in blobs.items():
        parts.append(part := _encoded(data))
        contents.append(Location(hash, pack, start, len(part)))
        start += len(part)
    return b"".join(parts), contents


def _unpacked(data: bytes, contents: Sequence[Location]) -> dict[str, bytes]:
    found, first = {}, contents[0].start
    for hash, pack, start, size in contents:
        at = start - first
        blob = data[at + 1 : at + size]
        try:
            found[hash] = zlib.decompress(blob) if data[at : at + 1] == _DEFLATED else blob
        except zlib.error:
            found[hash] = b""
        if hash_of(found[hash]) != hash:
            raise SeamsError(f"The object {key_of(pack)} in the spill store is damaged. Restore it from a backup.")
    return found


def _ranges(locations: Iterable[Location]) -> Iterator[list[Location]]:
    by_pack = defaultdict[str, list[Location]](list)
    for each in locations:
        by_pack[each.pack].append(each)
    for contents in by_pack.values():
        near: list[Location] = []
        for each in sorted(contents, key=lambda each: each.start):
            if near and each.start - near[-1].start - near[-1].size > _GAP:
                yield near
                near = []
            near.append(each)
        yield near


class Packs:
    def __init__(
        self, ledger: Ledger, store: SpillStore, writing: asyncio.Lock | None = None, attempt: Attempt[Any] = once
    ) -> None:
        """Every call to the ledger or the store is made through `attempt`, which may repeat it."""
        self._ledger, self._store, self._writing, self._attempt = ledger, store, writing or asyncio.Lock(), attempt

    async def write(self, series: str, blobs: Mapping[str, bytes]) -> None:
        """A batch, of which only what is new is stored."""
        # Folders that are alike often come at once, and each would store what the other is about to.
        async with self._writing if sum(map(len, blobs.values())) > CHUNK else nullcontext():
            while not await self._attempt(partial(self._write, series, blobs)):
                pass

    async def _write(self, series: str, blobs: Mapping[str, bytes]) -> bool:
        pack = new_id("pack")  # a new one each time, since a put that was given up may still arrive
        stored = await self._ledger.awrite(snapshots.use_blobs, series, list(blobs), pack)
        if not (new := {hash: data for hash, data in blobs.items() if hash not in stored}):
            return True
        data, contents = await asyncio.to_thread(_packed, pack, new)
        await self._store.put(key_of(pack), data)
        return await self._ledger.awrite(snapshots.add_pack, series, contents)

    async def use(self, series: str, hashes: Sequence[str]) -> None:
        """Keep for this series what was stored for another."""
        for at in range(0, len(hashes), BLOBS_AT_ONCE):
            some = hashes[at : at + BLOBS_AT_ONCE]
            if len(await self._attempt(partial(self._ledger.awrite, snapshots.use_blobs, series, some))) < len(some):
                raise Expired("The snapshot that this folder began from has expired.")

    async def read(self, hashes: Iterable[str]) -> dict[str, bytes]:
        """Up to a batch of blobs. Those that lie near each other come in one request."""
        if not (wanted := list(set(hashes))):
            return {}
        try:
            found: dict[str, bytes] = await self._attempt(partial(self._read, wanted))
        except NotFound:  # a pack with a second copy of a blob may just have been collected
            found = await self._attempt(partial(self._read, wanted))
        return found

    async def _read(self, wanted: list[str]) -> dict[str, bytes]:
        located = {each.hash: each for each in await self._ledger.aread(snapshots.locate, wanted)}
        if len(located) < len(wanted):
            raise Expired("The files have expired. SEAMS_RETENTION sets how long they are kept.")
        found, ranges = dict[str, bytes](), list(_ranges(located.values()))
        for at in range(0, len(ranges), _REQUESTS_AT_ONCE):
            for blobs in await asyncio.gather(*map(self._get, ranges[at : at + _REQUESTS_AT_ONCE])):
                found |= blobs
        return found

    async def _get(self, near: list[Location]) -> dict[str, bytes]:
        data = await self._store.get(key_of(near[0].pack), near[0].start, near[-1].start + near[-1].size)
        return await asyncio.to_thread(_unpacked, data, near)
