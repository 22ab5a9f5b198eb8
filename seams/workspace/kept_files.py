"""The files that a run has kept, or that were uploaded, as a snapshot."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from seams.errors import Expired
from seams.ledger import Ledger, artifacts, runs, snapshots
from seams.ledger.artifacts import Extent, Segment, SpillRow
from seams.ledger.runs import RunRow
from seams.records.files import Entry
from seams.spill.capture import key_of
from seams.spill.definition import SpillStore
from seams.spill.packs import BLOBS_AT_ONCE, CHUNK, Attempt, Packs, hash_of, once
from seams.spill.reader import Reader
from seams.workspace.manifest import Item
from seams.workspace.snapshots import Snapshots


async def add_piece(ledger: Ledger, store: SpillStore, upload: str, offset: int, piece: bytes) -> RunRow:
    extents = []
    if place := await ledger.aread(artifacts.place_of, upload, offset, len(piece)):
        extents = await _store(ledger, store, await ledger.aread(runs.resolve, upload), place, piece)
    return await ledger.awrite(artifacts.add_piece, upload, offset, len(piece), piece.count(b"\n"), extents)


async def _store(ledger: Ledger, store: SpillStore, upload: str, place: Segment, piece: bytes) -> list[Extent]:
    """It is cut where its files begin, so that content which is stored already is not stored again."""
    if not await ledger.aread(artifacts.all_read_snapshots):
        await store.put(key_of(place), piece)
        return []
    end = place.start + len(piece)
    cuts = [place.start, end]
    for start, size in await ledger.aread(artifacts.files_between, upload, place.start, end):
        cuts += range(start + max(0, -((start - place.start) // CHUNK)) * CHUNK, min(start + size, end), CHUNK)

    def cut() -> list[tuple[Extent, bytes]]:
        parts = [(a, piece[a - place.start : b - place.start]) for a, b in pairwise(sorted(set(cuts)))]
        return [(Extent(start, len(data), hash_of(data)), data) for start, data in parts]

    parts = await asyncio.to_thread(cut)
    for at in range(0, len(parts), BLOBS_AT_ONCE):
        await Packs(ledger, store).write(upload, {each.hash: data for each, data in parts[at : at + BLOBS_AT_ONCE]})
    return [each for each, _ in parts]


async def snapshot_of(ledger: Ledger, store: SpillStore, run_id: str, attempt: Attempt[Any] = once) -> str:
    """Of what a run saved, or of a complete upload. It lasts as long as that run, unless it is marked.

    An upload gets it when it is first needed, and so does what the first release stored.
    """
    maker, spill_id, id = await attempt(partial(ledger.aread, artifacts.kept_snapshot, run_id))
    if id:
        return str(id)
    if not (spill := await attempt(partial(ledger.aread, artifacts.find_spill, spill_id))):
        raise Expired("The files to fetch have expired. SEAMS_RETENTION sets how long they are kept.")
    entries = await attempt(partial(ledger.aread, artifacts.entries_of, maker))
    extents = await attempt(partial(ledger.aread, artifacts.extents_from, spill.id, 0, spill.size))
    files, items = Snapshots(ledger, store, attempt), list(map(_item, entries))
    if sum(each.size for each in extents) == spill.size:
        made = await files.assemble(maker, _with_blobs(items, extents))
    else:
        made = await files.assemble(maker, items, _content(ledger, store, spill, attempt))
    await attempt(partial(ledger.awrite, snapshots.mark, maker, artifacts.role_of(spill.id), made))
    return made


def _item(entry: Entry) -> Item:
    modified = -1 if entry.modified is None else round(entry.modified * 10**6) * 1000
    return Item(entry.path, entry.type, entry.mode, modified, entry.bytes, target=entry.target)


def entry_for(item: Item) -> Entry:
    modified = min(max(item.modified / 10**9, 0), 2**33) if item.type == "file" else None
    return Entry.parse(
        {name: getattr(item, name) for name in ("path", "type", "bytes", "mode", "target")} | {"modified": modified}
    )


def _with_blobs(items: Sequence[Item], extents: Sequence[Extent]) -> list[Item]:
    unused, whole = iter(extents), []
    for item in items:
        blobs, left = [], item.bytes
        while left > 0:
            blobs.append((extent := next(unused)).hash)
            left -= extent.size
        whole.append(item._replace(blobs=tuple(blobs)))
    return whole


def extents_of(items: Sequence[Item]) -> list[Extent]:
    """For files that were read from a folder, laid end to end."""
    extents, start = [], 0
    for item in items:
        for number, hash in enumerate(item.blobs):
            extents.append(Extent(start, size := min(CHUNK, item.bytes - number * CHUNK), hash))
            start += size
    return extents


async def _content(ledger: Ledger, store: SpillStore, spill: SpillRow, attempt: Attempt[Any]) -> AsyncIterator[bytes]:
    async def piece(start: int) -> bytes:
        return b"".join([data async for data in Reader(ledger, store, spill).read(start, start + 2 * CHUNK)])

    for start in range(0, spill.size, 2 * CHUNK):
        yield await attempt(partial(piece, start))
    raise Expired("The kept files end sooner than their list says.")
