"""The storage seam: small JSON records that every worker sees, in a domain for each plugin."""

from abc import ABC, abstractmethod

from pydantic import JsonValue

from seams.kernel import Service

MAX_KEY = 500
MAX_VALUE = 256 * 1024


class Domain(ABC):
    """The last write of a key wins."""

    @abstractmethod
    async def get(self, key: str) -> JsonValue:
        """None if there is no such record."""

    @abstractmethod
    async def put(self, key: str, value: JsonValue) -> None:
        """Durable when it returns. None deletes the record."""

    @abstractmethod
    async def keys(self, after: str = "", limit: int = 1000) -> list[str]:
        """In order."""


class Storage(Service, ABC, name="storage"):
    @abstractmethod
    def domain(self, name: str) -> Domain:
        """A plugin usually names it by its row: `ctx[Storage].domain(ctx.id)`."""
