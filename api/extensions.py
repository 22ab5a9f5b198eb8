"""The API's own plugin tree: the rows with `role: api`, and what they register."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from seams import composition
from seams.errors import InvalidInput
from seams.kernel import Context, Disposer, Service
from seams.runtime.host import Host
from seams.spill.definition import Spill
from seams.storage.definition import Storage
from seams.storage.providers.ledger import LedgerStorage
from seams.web.definition import Api

from .backend import Backend

log = logging.getLogger(__name__)


class Extensions(Api):
    def __init__(self, app: FastAPI, scopes: dict[str, list[str]]) -> None:
        self._app, self._scopes = app, scopes
        self._scripts: dict[str, tuple[Context, bytes]] = {}

    def operation(
        self, ctx: Context, method: str, path: str, function: Callable[..., Any], *, scope: str = "admin"
    ) -> Disposer:
        if scope not in ("read", "approve", "submit", "admin"):
            raise InvalidInput(f"An operation's scope is read, approve, submit or admin, not {scope!r}.")
        if path and not path.startswith("/"):
            raise InvalidInput(f"An operation's path begins with '/', unlike {path!r}.")
        # No function is named so, which keeps a plugin from changing the scope of another's route.
        name = f"{method} /plugins/{ctx.id}{path}"
        if name in self._scopes:
            raise InvalidInput(f"{name} is registered twice.")
        self._app.add_api_route(f"/api/v1/plugins/{ctx.id}{path}", function, methods=[method], name=name, tags=[ctx.id])
        route, self._scopes[name] = self._app.routes[-1], [scope]

        def withdraw() -> None:
            self._app.routes.remove(route)
            del self._scopes[name]

        return ctx.effect(withdraw)

    def script(self, ctx: Context, file: Path) -> Disposer:
        name = f"plugins/{ctx.id}/{file.stem}.js"
        self._scripts[name] = ctx, file.read_bytes()
        return ctx.effect(lambda: self._scripts.pop(name, None))

    def scripts(self) -> dict[str, bytes]:
        """By their paths under `/console`, in the order of their rows' rank."""
        return {name: text for name, (_, text) in sorted(self._scripts.items(), key=lambda each: each[1][0].rank)}


@asynccontextmanager
async def mounted(rows: composition.Composition, app: FastAPI, backend: Backend) -> AsyncIterator[None]:
    services: dict[type[Service], Service] = {
        Api: app.state.extensions,
        Spill: backend.spill,
        Storage: LedgerStorage(backend.ledger),
    }
    async with composition.boot(Host(backend.settings, "api", backend.settings.home.path), rows, services) as kernel:
        for plugin in rows.describe(kernel):
            if plugin.status in ("pending", "failed"):
                log.warning("The plugin %s is not active: %s", plugin.id, plugin.reason)
        yield
