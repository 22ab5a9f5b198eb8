"""What a snapshot holds: its items in the order of their paths, cut into pages.

Each page is a blob, and so is the table of pages. A change rewrites only its own page and the table, and two manifests
are compared by the pages that they do not share.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import NamedTuple

from seams.records.files import FileType
from seams.spill.packs import Packs, hash_of

PAGE = 128
_PAGES_AT_ONCE = 200
MAX_NAMED = 50
MAX_SECRETS = 100
"""Places in one file. Past that, all of it is `WITHHELD`."""
WITHHELD = ((0, 2**62),)


class Item(NamedTuple):
    path: str
    """Relative, with `/`. Bytes of a name that are not UTF-8 are escaped as `os.fsdecode` does it."""
    type: FileType
    mode: int
    modified: int = 0
    """Of a file, in nanoseconds since the epoch."""
    bytes: int = 0
    blobs: Sequence[str] = ()
    """Two files with the same blobs have the same content. Among those read from folders, the reverse holds too."""
    target: str | None = None
    """Of a link. It may lead anywhere."""
    secrets: Sequence[Sequence[int]] = ()
    """The start and the end of each secret that the worker saw in it."""


class Change(NamedTuple):
    path: str
    before: Item | None
    after: Item | None


class Page(NamedTuple):
    first: str
    hash: str


class LeftOut(NamedTuple):
    """What was in the folder and is not in the snapshot. A folder counts as one, and ends with `/`."""

    paths: Sequence[str] = ()
    """The first `MAX_NAMED`."""
    total: int = 0


def _encoded(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _decoded(page: bytes) -> list[Item]:
    return [Item(*each[:5], tuple(each[5]), each[6], tuple(map(tuple, each[7]))) for each in json.loads(page)]  # type: ignore[call-arg]


class Manifest:
    """It reads a page when that is first needed."""

    def __init__(self, pages: Sequence[Page] = (), left_out: LeftOut = LeftOut()) -> None:  # noqa: B008
        self.pages, self.left_out = pages, left_out
        self._read: dict[str, list[Item]] = {}

    @classmethod
    async def open(cls, packs: Packs, root: str) -> "Manifest":
        if not root:
            return cls()
        table = json.loads((await packs.read([root]))[root])
        return cls([Page(*each) for each in table["pages"]], LeftOut(tuple(table["left_out"][0]), table["left_out"][1]))

    def table(self) -> bytes:
        return _encoded({"pages": self.pages, "left_out": self.left_out})

    async def items(self, packs: Packs, pages: Sequence[Page] | None = None) -> AsyncIterator[list[Item]]:
        """A page at a time."""
        pages = self.pages if pages is None else pages
        for at in range(0, len(pages), _PAGES_AT_ONCE):
            some = [page.hash for page in pages[at : at + _PAGES_AT_ONCE]]
            blobs = await packs.read(hash for hash in some if hash not in self._read)
            for hash in some:
                if hash not in self._read:
                    self._read[hash] = _decoded(blobs[hash])
                yield self._read[hash]

    def _place_of(self, path: str) -> int:
        return max(0, bisect_right(self.pages, path, key=lambda page: page.first) - 1)

    async def find(self, packs: Packs, path: str) -> Item | None:
        at = self._place_of(path)
        found = [item async for page in self.items(packs, self.pages[at : at + 1]) for item in page]
        return next((item for item in found if item.path == path), None)

    async def apart_from(self, packs: Packs, other: "Manifest") -> dict[str, Item]:
        """The items on the pages that the other does not have."""
        shared = set(other.pages)
        own = [page for page in self.pages if page not in shared]
        return {item.path: item async for page in self.items(packs, own) for item in page}

    def changed(self, changes: Mapping[str, Item | None], left_out: LeftOut) -> tuple["Manifest", dict[str, bytes]]:
        """The manifest after the changes, and its new pages. All of this one must have been read."""
        by_page = defaultdict[int, dict[str, Item | None]](dict)
        for path, item in changes.items():
            by_page[self._place_of(path)][path] = item
        pages, read, blobs = list[Page](), dict[str, list[Item]](), dict[str, bytes]()
        for at, page in enumerate(self.pages or [Page("", "")]):
            items = self._read[page.hash] if page.hash else []
            if at in by_page:
                merged = {item.path: item for item in items} | by_page[at]
                for cut in _cut(sorted(filter(None, merged.values()))):
                    pages.append(Page(cut[0].path, hash := hash_of(blob := _encoded(cut))))
                    read[hash], blobs[hash] = cut, blob
            elif items:
                pages.append(page)
                read[page.hash] = items
        after = Manifest(pages, left_out)
        after._read = read
        return after, blobs


def _cut(items: list[Item]) -> Iterable[list[Item]]:
    if len(items) <= 2 * PAGE:
        return [items] if items else []
    return (items[at : at + PAGE] for at in range(0, len(items), PAGE))
