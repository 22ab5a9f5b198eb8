"""A context is one plugin's view of the tree, and the owner of everything that the plugin sets up."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from seams.errors import SeamsError

if TYPE_CHECKING:
    from seams.kernel.plugins import Row
    from seams.kernel.tree import Kernel, Mounted

log = logging.getLogger(__name__)

Disposer = Callable[[], Awaitable[None]]


class Service:
    """The base of a definition: `class Spill(Service, name="spill")`. Providers subclass the definition."""

    service_name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.service_name = name


S = TypeVar("S", bound=Service)
T = TypeVar("T")


class MissingService(SeamsError):
    pass


class Context:
    def __init__(self, kernel: Kernel, id: str = "root", priority: int = 0, position: int = 0) -> None:
        self.kernel = kernel
        self.id = id
        self.rank = (-priority, position)
        self.scopes: tuple[Context, ...] = (self,)
        self._realms: dict[str, Context] = {}
        self._effects: dict[Disposer, None] = {}

    def child(
        self,
        id: str | None = None,
        *,
        isolate: Iterable[str] = (),
        scoped: bool = False,
        priority: int | None = None,
        position: int | None = None,
    ) -> Context:
        """A context that ends with this one.

        Services named in `isolate` start out unprovided in it, and what it provides for them stays unseen outside.
        What a `scoped` child registers or listens to applies to it and its descendants alone.
        """
        child = Context(
            self.kernel,
            id or self.id,
            -self.rank[0] if priority is None else priority,
            self.rank[1] if position is None else position,
        )
        child.scopes = (*self.scopes, child) if scoped else self.scopes
        child._realms = self._realms | dict.fromkeys(isolate, child)
        child.effect(self.effect(child.dispose))
        return child

    def slot(self, definition: type[Service]) -> tuple[Context | None, str]:
        """Where this context finds, and provides, a service."""
        return self._realms.get(definition.service_name), definition.service_name

    def get(self, definition: type[S]) -> S | None:
        provided = self.kernel.services.get(self.slot(definition))
        return cast(S, provided[0]) if provided else None

    def __getitem__(self, definition: type[S]) -> S:
        service = self.get(definition)
        if service is None:
            raise MissingService(f"No plugin provides the service '{definition.service_name}'. Add a row for one.")
        return service

    def provide(self, definition: type[S], service: S) -> Disposer:
        slot = self.slot(definition)
        if slot in self.kernel.services:
            raise SeamsError(
                f"The service '{slot[1]}' is already provided by '{self.kernel.services[slot][1].id}'. "
                "Disable that row, or isolate the service."
            )
        self.kernel.services[slot] = (service, self)
        self.kernel.settle_soon()

        async def withdraw() -> None:
            await self.kernel.unload_dependants({slot})
            del self.kernel.services[slot]

        return self.effect(withdraw)

    def effect(self, undo: Callable[[], object]) -> Disposer:
        """Run `undo`, and await it if it is a coroutine, when this context ends. The disposer does so earlier."""

        async def dispose() -> None:
            if dispose in self._effects:
                del self._effects[dispose]
                if inspect.isawaitable(result := undo()):
                    await result

        self._effects[dispose] = None
        return dispose

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` in the background; it is cancelled and awaited when this context ends."""
        task = asyncio.create_task(work)

        async def stop() -> None:
            task.cancel()
            await asyncio.wait([task])

        def finished(_: object) -> None:
            self._effects.pop(dispose, None)
            if not task.cancelled() and (error := task.exception()):
                log.error("A background task of '%s' failed", self.id, exc_info=error)

        dispose = self.effect(stop)
        task.add_done_callback(finished)
        return task

    def warn(self, message: str) -> Disposer:
        """Say what this plugin leaves out or doubts, in the log and in `seams doctor`. The disposer takes it back."""
        log.warning("The plugin '%s': %s", self.id, message)
        self.kernel.warnings.append(warning := (self, message))
        return self.effect(lambda: self.kernel.warnings.remove(warning))

    def mount(self, row: Row) -> Mounted:
        """Add a plugin below this context. It activates once all that it injects is provided."""
        return self.kernel.mount(self, row)

    async def dispose(self) -> None:
        # Dependants go before any effect is undone, so that they still find their provider whole.
        await self.kernel.unload_dependants({s for s, (_, owner) in self.kernel.services.items() if owner is self})
        while self._effects:
            try:
                await next(reversed(self._effects))()
            except Exception:
                log.exception("Cleaning up after '%s' failed", self.id)
