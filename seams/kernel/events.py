"""Typed, process-local events. An event's class is its dispatch mode.

Listeners run by their row's priority, higher first, then by its position. A dispatch reaches the listeners of the
dispatching context's scope and of the scopes around it.
"""

import asyncio
import logging
from bisect import insort
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from seams.kernel.context import Context, Disposer

log = logging.getLogger(__name__)

L = TypeVar("L")
P = TypeVar("P")
R = TypeVar("R")

Next = Callable[[P], Awaitable[R]]


class _Event(Generic[L]):
    def __init__(self, name: str) -> None:
        self.name = name

    def on(self, ctx: Context, listener: L) -> Disposer:
        entries, entry = ctx.kernel.listeners.setdefault(self, []), (ctx, listener)
        insort(entries, entry, key=lambda each: each[0].rank)
        return ctx.effect(lambda: entries.remove(entry))

    def listeners(self, ctx: Context) -> list[L]:
        return [listener for owner, listener in ctx.kernel.listeners.get(self, ()) if owner.scopes[-1] in ctx.scopes]


class Emit(_Event[Callable[[P], object]], Generic[P]):
    """Notify. Nothing is awaited, and a listener's error harms no other."""

    def __call__(self, ctx: Context, payload: P) -> None:
        for listener in self.listeners(ctx):
            try:
                if asyncio.iscoroutine(result := listener(payload)):
                    ctx.spawn(result)
            except Exception:
                log.exception("A listener of '%s' failed", self.name)


class Parallel(_Event[Callable[[P], Awaitable[object]]], Generic[P]):
    """Run all, await all, and raise their errors as one group."""

    async def __call__(self, ctx: Context, payload: P) -> None:
        results = await asyncio.gather(*(each(payload) for each in self.listeners(ctx)), return_exceptions=True)
        if errors := [result for result in results if isinstance(result, BaseException)]:
            raise BaseExceptionGroup(f"Listeners of '{self.name}' failed", errors)


class Serial(_Event[Callable[[P], Awaitable[R | None]]], Generic[P, R]):
    """Await in order, until one returns a value."""

    async def __call__(self, ctx: Context, payload: P) -> R | None:
        for listener in self.listeners(ctx):
            if (result := await listener(payload)) is not None:
                return result
        return None


class Bail(_Event[Callable[[P], R | None]], Generic[P, R]):
    """Ask in order, without I/O. The first answer that is not None claims the request."""

    def __call__(self, ctx: Context, payload: P) -> R | None:
        for listener in self.listeners(ctx):
            if (result := listener(payload)) is not None:
                return result
        return None


class Waterfall(_Event[Callable[[P, Next[P, R]], Awaitable[R]]], Generic[P, R]):
    """Middleware. A listener awaits `next(value)` to go on and may wrap the result; `last` ends the chain."""

    async def __call__(self, ctx: Context, payload: P, last: Next[P, R]) -> R:
        listeners = self.listeners(ctx)

        def link(index: int) -> Next[P, R]:
            if index == len(listeners):
                return last
            return lambda value: listeners[index](value, link(index + 1))

        return await link(0)(payload)
