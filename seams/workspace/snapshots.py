"""Taking snapshots of folders, reading and comparing them, and restoring them.

    files = Snapshots(ledger, store)
    first = await files.take(Folder(path), run.id)      # for a series: see seams.ledger.snapshots
    second = await files.take(Folder(path), run.id)     # reads only what has changed; the same id if nothing has
    for path, before, after in await files.compare(first, second): ...
    item = await files.find(second, "src/a.py")
    async for data in files.read(item, masked=True): ...
    await files.restore(second, Folder(empty), wanted=lambda item: ..., unseen=True)

A snapshot is known by its id. To keep one beyond its series, or to say that a run began or ended at it, mark it in the
ledger. If the ledger or the store is down a method raises `Unavailable`, unless `attempt` repeats the call.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from seams.keeper.masking import MASK
from seams.ledger import Ledger, snapshots
from seams.ledger.snapshots import EMPTY, SnapshotRow
from seams.records.ids import new_id
from seams.runtime.supervision import shielded
from seams.spill.definition import SpillStore
from seams.spill.packs import BLOBS_AT_ONCE, CHUNK, PACK, Attempt, Packs, batches, hash_of, once
from seams.workspace.folders import Folder
from seams.workspace.layout import Layout, Part
from seams.workspace.manifest import Change, Item, LeftOut, Manifest
from seams.workspace.scan import Directory, Scan, Stamp

T = TypeVar("T")

REMEMBERED = 200_000
"""Items, in all the indexes of a process. A folder whose index was dropped is read whole, but not stored again."""


@dataclass
class _Index:
    """A folder as this process last saw it."""

    snapshot: SnapshotRow
    manifest: Manifest = field(default_factory=Manifest)
    items: dict[str, Item] = field(default_factory=dict)
    directories: dict[str, Directory] = field(default_factory=dict)
    tracked: dict[str, tuple[Stamp, set[str]]] = field(default_factory=dict)


@dataclass
class _Memory:
    indexes: OrderedDict[Path, _Index] = field(default_factory=OrderedDict)
    scanning: WeakValueDictionary[Path, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def keep(self, path: Path, index: _Index) -> None:
        self.indexes[path] = index
        self.indexes.move_to_end(path)
        total = sum(len(each.items) + 100 for each in self.indexes.values())
        while total > REMEMBERED and len(self.indexes) > 1:
            total -= len(self.indexes.popitem(last=False)[1].items) + 100


_MEMORIES = WeakKeyDictionary[Ledger, _Memory]()
_NOTHING = SnapshotRow(EMPTY, "", "", 0, 0)


async def to_its_end(work: Callable[[], T]) -> T:
    """In a thread. A cancelled caller closes what the thread uses, so it must not go on before that has ended."""
    working = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await shielded(working)
    finally:
        await asyncio.wait([working])


class Snapshots:
    """Making one costs nothing. Those of one process share their indexes."""

    def __init__(self, ledger: Ledger, store: SpillStore, attempt: Attempt[Any] = once) -> None:
        self._ledger, self._attempt = ledger, attempt
        self._memory = _MEMORIES.setdefault(ledger, _Memory())
        self._packs = Packs(ledger, store, self._memory.writing, attempt)

    async def take(
        self,
        folder: Folder,
        series: str,
        *,
        since: str = EMPTY,
        secrets: Sequence[bytes] = (),
        cap: int = 2**62,
        ignoring: bool = True,
    ) -> str:
        """All of a folder but what its ignore files leave out. Raises `TooLarge` past `cap` bytes or `MAX_ITEMS`.

        `since` is the folder's last snapshot, which is built on if this process has no index of the folder. The
        `secrets` are stored like any content, and their places are noted for `read`.
        """
        async with self._memory.scanning.setdefault(folder.path, asyncio.Lock()):
            index = self._memory.indexes.get(folder.path)
            if not index or index.snapshot.series != series:
                index = await self._index_for(series, index, since)
            scan = Scan(folder, index.items, index.directories, index.tracked, secrets)
            await to_its_end(partial(scan.walk, cap, ignoring))
            await self._store(series, index, scan)
            index.directories = scan.directories
            self._memory.keep(folder.path, index)
            return index.snapshot.id

    async def take_some(self, folder: Folder, series: str, paths: Sequence[str], secrets: Sequence[bytes] = ()) -> str:
        """Of those files, links and empty folders alone."""
        scan, index = Scan(folder, {}, {}, {}, secrets), _Index(_NOTHING)
        scan.choose(paths)
        await self._store(series, index, scan)
        return index.snapshot.id

    async def assemble(self, series: str, items: Sequence[Item], content: AsyncIterator[bytes] | None = None) -> str:
        """Of files that are in no folder. Either the series keeps their blobs, or `content` is their bytes in turn."""
        held, batch, size, whole = bytearray(), dict[str, bytes](), 0, dict[str, Item | None]()
        for item in items:
            blobs = list(item.blobs)
            for at in range(0, item.bytes if content else 0, CHUNK):
                while content and len(held) < (wanted := min(CHUNK, item.bytes - at)):
                    held += await anext(content)
                blobs.append(hash := hash_of(data := bytes(held[:wanted])))
                del held[:wanted]
                batch[hash], size = data, size + wanted
                if size >= PACK or len(batch) >= BLOBS_AT_ONCE:
                    await self._packs.write(series, batch)
                    batch, size = {}, 0
            whole[item.path] = item._replace(blobs=tuple(blobs))
        await self._commit(series, index := _Index(_NOTHING), batch.items(), lambda: (whole, LeftOut()))
        return index.snapshot.id

    async def _index_for(self, series: str, known: _Index | None, since: str) -> _Index:
        """One whose blobs the series keeps, so that what has not changed need not be looked up again."""
        if known and known.snapshot.id == since:
            index = known
        else:
            index = _Index(await self._row(since))
            index.manifest = await Manifest.open(self._packs, index.snapshot.root)
            index.items = {item.path: item async for page in index.manifest.items(self._packs) for item in page}
            index.directories = _unread(index.items.values())
        if index.snapshot.series != series:
            blobs = {hash for item in index.items.values() for hash in item.blobs}
            await self._packs.use(series, list(blobs | {page.hash for page in index.manifest.pages}))
        return index

    async def _store(self, series: str, index: _Index, scan: Scan) -> None:
        await self._commit(series, index, scan.read(), lambda: (scan.changes, scan.left_out))

    async def _commit(
        self,
        series: str,
        index: _Index,
        content: Iterable[tuple[str, bytes]],
        outcome: Callable[[], tuple[Mapping[str, Item | None], LeftOut]],
    ) -> None:
        """The index follows only once all is stored. A small change and its pages make one pack."""
        made: list[Manifest] = []

        def pages() -> Iterator[tuple[str, bytes]]:
            changes, left_out = outcome()
            if changes or left_out != index.manifest.left_out or index.snapshot.series not in (series, ""):
                manifest, blobs = index.manifest.changed(changes, left_out)
                made.append(manifest)
                yield from blobs.items()
                yield hash_of(table := manifest.table()), table

        unsent = batches(chain(content, pages()))
        while batch := await to_its_end(partial(next, unsent, {})):
            await self._packs.write(series, batch)
        if not made:
            return
        changes = outcome()[0]
        old, new = [index.items[path] for path in changes if path in index.items], list(filter(None, changes.values()))
        size = index.snapshot.bytes + sum(item.bytes for item in new) - sum(item.bytes for item in old)
        row = SnapshotRow(
            new_id("snap"), series, hash_of(made[0].table()), len(index.items) + len(new) - len(old), size
        )
        await self._attempt(partial(self._ledger.awrite, snapshots.add, row))
        for item in old:
            del index.items[item.path]
        index.items |= {item.path: item for item in new}
        index.snapshot, index.manifest = row, made[0]

    async def _row(self, id: str) -> SnapshotRow:
        row: SnapshotRow = await self._attempt(partial(self._ledger.aread, snapshots.get, id))
        return row

    async def _manifest(self, id: str) -> Manifest:
        return await Manifest.open(self._packs, (await self._row(id)).root)

    async def items(self, id: str) -> AsyncIterator[Item]:
        """In the order of their paths. Of a whole folder, each folder in it is an item too."""
        async for page in (await self._manifest(id)).items(self._packs):
            for item in page:
                yield item

    async def find(self, id: str, path: str) -> Item | None:
        return await (await self._manifest(id)).find(self._packs, path)

    async def left_out(self, id: str) -> LeftOut:
        return (await self._manifest(id)).left_out

    async def compare(self, before: str, after: str) -> list[Change]:
        """By path, from the pages that differ. A file that has only another time has not changed."""
        first, second = await self._manifest(before), await self._manifest(after)
        old, new = await first.apart_from(self._packs, second), await second.apart_from(self._packs, first)
        changes = (Change(path, old.get(path), new.get(path)) for path in sorted(old.keys() | new.keys()))
        return [each for each in changes if _essence(each.before) != _essence(each.after)]

    async def read(self, item: Item, *, masked: bool = False) -> AsyncIterator[bytes]:
        """A file's content, a blob at a time. If `masked`, stars stand for the secrets that were noted in it."""
        offset = 0
        async for _, data in self.read_all([item]):
            yield _masked(data, offset, item.secrets) if masked and item.secrets else data
            offset += len(data)

    async def read_all(self, items: Iterable[Item]) -> AsyncIterator[tuple[Item, bytes]]:
        """Each blob of each file in turn, in few requests."""
        for parts in _windows(items):
            blobs = await self._packs.read(item.blobs[number] for item, number in parts if item.blobs)
            for item, number in parts:
                if item.blobs:
                    yield item, blobs[item.blobs[number]]

    async def _read_ahead(self, items: Iterable[Item]) -> AsyncGenerator[tuple[list[Part], dict[str, bytes]], None]:
        """The next window is read while the caller writes this one."""
        pending = deque[tuple[list[Part], asyncio.Task[dict[str, bytes]]]]()
        try:
            for window in chain(_windows(items), [[]]):
                hashes = [item.blobs[number] for item, number in window if item.blobs]
                blobs = await pending[0][1] if pending else {}
                pending.append((window, asyncio.create_task(self._packs.read(hashes))))
                if len(pending) > 1:
                    yield pending.popleft()[0], blobs
        finally:
            for _, reading in pending:
                reading.cancel()
            await asyncio.gather(*(reading for _, reading in pending), return_exceptions=True)

    async def restore(
        self,
        id: str,
        folder: Folder,
        *,
        wanted: Callable[[Item], bool] | None = None,
        unseen: bool = False,
        synced: bool = True,
        to_be: Path | None = None,
    ) -> None:
        """It replaces files of the same names, and deletes nothing. The folder must exist.

        An `unseen` folder is an empty one that nothing uses before this has returned, or after it has failed. That is
        quicker, its folders get their modes, and `take` with `since=id` need not read it again. If it will be renamed
        first, `to_be` is its path then.
        """
        index = _Index(await self._row(id))
        index.manifest = await Manifest.open(self._packs, index.snapshot.root)
        index.items = {item.path: item async for page in index.manifest.items(self._packs) for item in page}
        with closing(Layout(folder, unseen=unseen, synced=synced)) as layout:
            async with aclosing(self._read_ahead(filter(wanted, index.items.values()))) as windows:
                async for parts, blobs in windows:
                    await to_its_end(partial(layout.write, parts, blobs))
            await to_its_end(layout.finish)
        if unseen:
            index.directories = layout.directories
            if wanted:
                index.directories = _unread(index.items.values(), layout.directories)
            self._memory.keep(to_be or folder.path, index)


def _unread(items: Iterable[Item], written: Mapping[str, Directory] | None = None) -> dict[str, Directory]:
    """The folders of a manifest, so that a scan finds what is gone from them."""
    directories, stamps = dict[str, Directory](), dict[tuple[str, str], Stamp]()
    for parent, each in (written or {}).items():
        stamps |= {(parent, name): stamp for name, stamp in zip(each.files, each.stamps, strict=True)}
    for item in items:
        parent, _, name = (item.path, "", "") if item.type == "folder" else item.path.rpartition("/")
        directory = directories.get(parent) or directories.setdefault(parent, Directory())
        if name:
            directory.files.append(name)
            directory.stamps.append(stamps.get((parent, name), ()))
            directory.bytes += item.bytes
    return directories


def _windows(items: Iterable[Item]) -> Iterator[list[Part]]:
    parts, size = list[Part](), 0
    for item in items:
        for number in range(len(item.blobs) or 1):
            parts.append((item, number))
            size += min(CHUNK, item.bytes)
            if size >= PACK or len(parts) >= BLOBS_AT_ONCE:
                yield parts
                parts, size = [], 0
    if parts:
        yield parts


def _essence(item: Item | None) -> object:
    return item and (item.type, item.mode, item.blobs, item.target)


def _masked(data: bytes, offset: int, places: Sequence[Sequence[int]]) -> bytes:
    kept, at = bytearray(), 0
    for start, end in places:
        if start - offset < len(data) and end - offset > at:
            kept += data[at : start - offset] + MASK if start - offset >= at else b""
            at = end - offset
    return bytes(kept + data[at:])
