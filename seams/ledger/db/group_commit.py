"""Group commit: writes that arrive while a commit is under way share the next one. None waits for company."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Concatenate, ParamSpec, TypeVar

from seams.errors import Unavailable
from seams.ledger.db.transaction import Tx

P = ParamSpec("P")
Item = TypeVar("Item")
T = TypeVar("T")

MAX_TOGETHER = 32


class _Spoiled(Exception):
    """One of the group raised, so all of it was rolled back."""


@dataclass(frozen=True)
class _Write:
    name: str
    batch: Callable[[Tx, Sequence[Any]], list[Any]]
    item: Any
    done: asyncio.Future[Any]


def _each(tx: Tx, writes: Sequence[Callable[[Tx], T]]) -> list[T]:
    return [write(tx) for write in writes]


class GroupCommit:
    """Only for transitions that wait for no lock as a rule: the locks of several come in no order."""

    def __init__(self, awrite: Callable[..., Awaitable[Any]]) -> None:
        self._awrite = awrite
        self._waiting: list[_Write] = []
        self._committing: asyncio.Task[None] | None = None

    async def awrite(self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        context = copy_context()

        def write(tx: Tx) -> T:
            return context.run(transition, tx, *args, **kwargs)

        return await self.abatch(transition.__name__, _each, write)

    async def abatch(self, name: str, batch: Callable[[Tx, Sequence[Item]], list[T]], item: Item) -> T:
        """For a transition that takes the items of a whole group, and so can share statements too."""
        self._waiting.append(write := _Write(name, batch, item, asyncio.get_running_loop().create_future()))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        try:
            result: T = await write.done
        except _Spoiled:
            [result] = await self._write([write])
        return result

    async def _commit_all(self) -> None:
        try:
            while self._waiting:
                alike = takewhile(lambda each: each.batch is self._waiting[0].batch, self._waiting[:MAX_TOGETHER])
                writes = list(alike)
                del self._waiting[: len(writes)]
                await self._commit(writes)
        finally:
            self._committing = None

    async def _write(self, writes: list[_Write]) -> Any:
        def together(tx: Tx) -> list[Any]:
            return writes[0].batch(tx, [write.item for write in writes])

        together.__name__ = writes[0].name  # which names the fault points
        return await self._awrite(together)

    async def _commit(self, writes: list[_Write]) -> None:
        try:
            results = await self._write(writes)
        except Unavailable as error:
            # Those behind it have waited for the same outage.
            failed, self._waiting = writes + self._waiting, []
            _fail(failed, error)
        except Exception as error:
            _fail(writes, _Spoiled() if len(writes) > 1 else error)
        else:
            for write, result in zip(writes, results, strict=True):
                if not write.done.cancelled():
                    write.done.set_result(result)


def _fail(writes: list[_Write], error: Exception) -> None:
    for write in writes:
        if not write.done.cancelled():
            write.done.set_exception(error)
