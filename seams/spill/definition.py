"""The spill seam.

`Spill` is what consumers use. Under it lies a `SpillStore`, and every store promises:

- An object is whole or absent, and once `put` has returned it survives a crash of the machine.
- Putting the same bytes under the same key again is harmless.
- Any failure raises `Unavailable`, within a bounded time.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass

from seams.domain.previews import INLINE_LIMIT
from seams.kernel import Service
from seams.records.runs import Output

ROOM = INLINE_LIMIT - 512
"""What a tool may fill, so that its own remarks still fit within the inline limit."""


class SpillStore(Service, ABC, name="spill-store"):
    url: str

    @abstractmethod
    async def put(self, key: str, data: bytes) -> None:
        """A key is `name` or `folder/name`."""

    @abstractmethod
    async def get(self, key: str, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, which lie within the object. `NotFound` if there is no such object."""

    @abstractmethod
    async def has(self, key: str) -> bool: ...

    @abstractmethod
    async def delete(self, folder: str) -> None:
        """All objects in it, if there are any."""


@dataclass(frozen=True)
class Owner:
    run_id: str
    session_id: str


class SpillWriter(ABC):
    @abstractmethod
    async def write(self, data: bytes) -> None: ...

    @abstractmethod
    async def close(self) -> Output:
        """Output within the limit is its own preview, and is not stored. If the store failed, the preview says so."""


class SpillReader(ABC):
    """One spill, as it was when it was opened."""

    size: int

    @abstractmethod
    def read(self, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]: ...

    @abstractmethod
    def lines(self, first: int, last: int | None) -> AsyncIterator[bytes]:
        """Lines count from 1, and both ends are included."""

    @abstractmethod
    async def grep(self, pattern: str, first: int = 1, last: int | None = None) -> bytes:
        """Those of the lines that match a regular expression, each after its number. It says where it stopped short."""


class Spill(Service, ABC, name="spill"):
    @abstractmethod
    def writer(self, owner: Owner, limit: int = INLINE_LIMIT) -> SpillWriter:
        """Secrets are masked in all that is written."""

    @abstractmethod
    async def open(self, locator: str, session_id: str | None = None) -> SpillReader:
        """For a session, only the spills of its own lineage and of the runs attached to it exist."""
