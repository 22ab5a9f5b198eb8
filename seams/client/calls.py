"""What the client's calls share: a connection, and reading records and pages from it."""

from typing import Any, ClassVar, Self, TypeVar

from seams.client.connection import PATIENCE, Connection
from seams.client.transport import AsyncTransport, BlockingTransport
from seams.records.base import Page, Record

MAX_PAGE = 500

R = TypeVar("R", bound=Record)


class Calls:
    _transport: ClassVar[type[AsyncTransport | BlockingTransport]] = AsyncTransport

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = PATIENCE) -> None:
        self.connection = Connection(self._transport, url, token, patience=patience)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self.connection.close()

    async def _record(self, kind: type[R], method: str, path: str, body: dict[str, Any] | None = None) -> R:
        return kind.model_validate(await self.connection.call(method, path, body))

    async def _page(self, kind: type[R], path: str, limit: int | None, cursor: str | None, /, **query: Any) -> Page[R]:
        """Up to `limit` items, or all of them, from as many of the API's pages as that takes."""
        items: list[R] = []
        warnings: list[str] = []
        while size := MAX_PAGE if limit is None else min(MAX_PAGE, limit - len(items)):
            page = await self.connection.call("GET", path, query=query | {"limit": size, "cursor": cursor})
            items += map(kind.model_validate, page["items"])
            warnings = page.get("warnings", [])
            if not (cursor := page.get("cursor")):
                break
        return Page(items=items, cursor=cursor, warnings=warnings)

    async def _list(self, kind: type[R], path: str) -> Page[R]:
        """Of a route whose answer is always one page."""
        return Page(items=[kind.model_validate(each) for each in (await self.connection.call("GET", path))["items"]])
