"""Group commit: writes that arrive while a commit is under way share the next one. None waits for company."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from seams.errors import Unavailable
from seams.ledger.db.transaction import Tx

P = ParamSpec("P")
T = TypeVar("T")

MAX_TOGETHER = 32


class _Spoiled(Exception):
    """One of the group raised, so all of it was rolled back."""


@dataclass(frozen=True)
class _Write:
    name: str
    run: Callable[[Tx], Any]
    done: asyncio.Future[Any]


class GroupCommit:
    """Only for transitions that wait for no lock as a rule: the locks of several come in no order."""

    def __init__(self, awrite: Callable[..., Awaitable[Any]]) -> None:
        self._awrite = awrite
        self._waiting: list[_Write] = []
        self._committing: asyncio.Task[None] | None = None

    async def awrite(self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        context, done = copy_context(), asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(transition.__name__, lambda tx: context.run(transition, tx, *args, **kwargs), done))
        self._committing = self._committing or asyncio.create_task(self._commit_all())
        try:
            result: T = await done
        except _Spoiled:
            result = await self._awrite(transition, *args, **kwargs)
        return result

    async def _commit_all(self) -> None:
        try:
            while self._waiting:
                writes, self._waiting = self._waiting[:MAX_TOGETHER], self._waiting[MAX_TOGETHER:]
                await self._commit(writes)
        finally:
            self._committing = None

    async def _commit(self, writes: list[_Write]) -> None:
        def together(tx: Tx) -> list[Any]:
            return [write.run(tx) for write in writes]

        together.__name__ = writes[0].name  # which names the fault points
        try:
            results = await self._awrite(together)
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
