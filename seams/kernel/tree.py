"""The tree of mounted plugins, and their way from pending to active and back."""

from __future__ import annotations

import asyncio
import inspect
import logging
import traceback
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count
from typing import Any, Self

from seams.errors import SeamsError
from seams.kernel.context import Context, Disposer, Service
from seams.kernel.plugins import Row, Unconfigured

log = logging.getLogger(__name__)

Slot = tuple[Context | None, str]


class Status(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    FAILED = "failed"
    DISABLED = "disabled"


@dataclass(eq=False)
class Mounted:
    row: Row
    parent: Context
    position: int
    status: Status = Status.PENDING
    error: str | None = None
    ctx: Context | None = None
    unmount: Disposer = field(init=False)

    @property
    def missing(self) -> list[str]:
        """The names of the services that it waits for."""
        return [need.service_name for need in self.row.plugin.inject if self.parent.get(need) is None]

    async def activate(self) -> None:
        row = self.row
        self.ctx = ctx = self.parent.child(
            row.id, isolate=row.isolate, scoped=row.plugin.scoped, priority=row.priority, position=self.position
        )
        try:
            if inspect.isawaitable(applied := row.plugin.apply(ctx, row.config or row.plugin.config())):
                await applied
        except Unconfigured as error:
            await self.unload()
            self.status, self.error = Status.DISABLED, str(error)
            return
        except Exception as error:
            explained = isinstance(error, SeamsError)
            log.warning("The plugin '%s' failed: %s", row.id, error, exc_info=not explained)
            await self.unload()
            self.status, self.error = Status.FAILED, str(error) if explained else _located(error)
            return
        self.status = Status.ACTIVE
        for child in row.children:
            ctx.mount(child)

    async def unload(self) -> None:
        ctx, self.ctx = self.ctx, None
        if ctx:
            await ctx.dispose()
            self.status = Status.PENDING


class Kernel:
    """Holds one tree. Use it as `async with Kernel() as kernel`, mount rows on `kernel.root`, then `settle`."""

    def __init__(self) -> None:
        self.services: dict[Slot, tuple[Service, Context]] = {}
        self.listeners: dict[object, list[tuple[Context, Any]]] = {}
        self.mounted: list[Mounted] = []
        self.warnings: list[tuple[Context, str]] = []
        self.root = Context(self)
        self._positions = count(1)
        self._settling: asyncio.Task[None] | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._settling:
            await self._settling
        await self.root.dispose()

    def mount(self, parent: Context, row: Row) -> Mounted:
        mounted = Mounted(row, parent, next(self._positions))
        self.mounted.append(mounted)

        async def unmount() -> None:
            self.mounted.remove(mounted)
            await mounted.unload()

        mounted.unmount = parent.effect(unmount)
        self.settle_soon()
        return mounted

    def settle_soon(self) -> None:
        if not self._closed and (self._settling is None or self._settling.done()):
            self._settling = asyncio.create_task(self._activate_ready())

    async def settle(self) -> None:
        """Return once every plugin that can be active is."""
        self.settle_soon()
        if self._settling:
            await self._settling

    async def _activate_ready(self) -> None:
        while not self._closed and (ready := [m for m in self.mounted if m.status is Status.PENDING and not m.missing]):
            await asyncio.gather(*(mounted.activate() for mounted in ready))

    async def unload_dependants(self, slots: set[Slot]) -> None:
        if not slots:
            return
        for mounted in reversed(self.mounted.copy()):
            if any(mounted.parent.slot(need) in slots for need in mounted.row.plugin.inject):
                await mounted.unload()


def _located(error: Exception) -> str:
    """With the line of `apply` that it came through."""
    _, *frames = traceback.extract_tb(error.__traceback__)
    return f"{type(error).__name__}: {error}" + (f" (at {frames[0].filename}:{frames[0].lineno})" if frames else "")
