"""The calls of those who operate the service: limits, workers, workspaces and tokens."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from seams.client import requests
from seams.client.calls import Calls
from seams.client.connection import segment
from seams.records.base import Page
from seams.records.fleet import Status, Worker, Workspace
from seams.records.limits import Limit, LimitSpec
from seams.records.tokens import NewToken, Token, TokenSpec


class Administration(Calls):
    async def set_limit(self, /, name: str, **bounds: Any) -> Limit:
        """Any of `concurrency`, `rate`, `tokens` and `spend`. They replace those that the limit had."""
        body = requests.body(LimitSpec, bounds)
        await self.connection.ensure_service()
        return await self._record(Limit, "PUT", f"/limits/{segment(name)}", body)

    async def limits(self) -> Page[Limit]:
        return await self._list(Limit, "/limits")

    async def delete_limit(self, name: str) -> None:
        await self.connection.call("DELETE", f"/limits/{segment(name)}")

    async def workers(self) -> Page[Worker]:
        return await self._list(Worker, "/workers")

    async def drain(self, worker: str) -> Worker:
        """Make a worker take no new runs."""
        return await self._record(Worker, "POST", f"/workers/{segment(worker)}/drain")

    async def workspaces(self, *, limit: int | None = 100, cursor: str | None = None) -> Page[Workspace]:
        return await self._page(Workspace, "/workspaces", limit, cursor)

    async def delete_workspace(self, name: str) -> None:
        """With its files."""
        await self.connection.call("DELETE", f"/workspaces/{segment(name)}")

    async def release_workspace(self, name: str) -> None:
        """Free it from a volume that has no live worker, so that its runs start in an empty folder."""
        await self.connection.call("POST", f"/workspaces/{segment(name)}/release")

    async def status(self, *, disk: bool = False) -> Status:
        return await self._record(Status, "GET", "/status?disk=true" if disk else "/status")

    async def create_token(
        self, name: str, scopes: Sequence[str], *, expires_in: float | str | timedelta | None = None
    ) -> NewToken:
        """Its `token` is shown this once."""
        body = requests.body(TokenSpec, {"name": name, "scopes": scopes, "expires_in": expires_in})
        return NewToken.model_validate(await self.connection.create("/tokens", body))

    async def tokens(self) -> Page[Token]:
        return await self._page(Token, "/tokens", None, None)

    async def revoke_token(self, token: str) -> None:
        """By its name or its id."""
        await self.connection.call("DELETE", f"/tokens/{segment(token)}")

    async def console_link(self) -> str:
        """A link that signs one browser in to the console, with this client's scopes."""
        link = await self.connection.create("/sign-in-links")
        return f"{self.connection.address}{link['path']}"
