"""The base of a provider whose driver blocks: a thread and a connection for each query."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

from pydantic import Field

from seams.database.definition import Database, DatabaseError, DatabaseFacts, Databases, Query, Rows
from seams.kernel import Config, Context
from seams.records.base import Name
from seams.records.durations import Duration, format_duration

STOP_ATTEMPTS = 25


class DatabaseConfig(Config):
    name: Name | None = None
    description: str = Field(default="", max_length=4000)
    read_only: bool = True
    timeout: Duration = timedelta(seconds=30)
    connections: int = Field(default=8, ge=1, le=1000)
    check: bool = True
    """Whether to fail at start if the database cannot be read."""


@dataclass
class Execution:
    query: Query
    timeout: timedelta
    stopped: bool = False
    """Once this is set, nothing may be committed."""
    interrupt: Callable[[], None] = lambda: None
    """Stops the running statement. It is called from another thread, perhaps after the statement has ended."""


class ThreadedDatabase(Database):
    def __init__(self, dialect: str, config: DatabaseConfig) -> None:
        self.facts = DatabaseFacts(dialect, config.read_only, config.description)
        self._config = config
        # Threads of its own, so that slow queries hold up nothing else in the worker.
        self._threads = ThreadPoolExecutor(config.connections, "database")
        self._running: dict[asyncio.Future[Rows], Execution] = {}

    @abstractmethod
    def execute(self, execution: Execution) -> Rows: ...

    async def mount(self, ctx: Context, check: str) -> None:
        ctx.effect(self._close)
        if self._config.check:
            await self.query(Query(check))
        ctx[Databases].add(ctx, self._config.name or ctx.id, self)

    async def query(self, query: Query) -> Rows:
        if "\0" in query.sql:
            raise DatabaseError("The statement holds a NUL character.")
        execution = Execution(query, min(query.timeout or self._config.timeout, self._config.timeout))
        work = self._threads.submit(self.execute, execution)
        future = asyncio.wrap_future(work)
        self._running[future] = execution
        try:
            in_time, _ = await asyncio.wait([future], timeout=execution.timeout.total_seconds())
        finally:
            work.cancel()
            await self._stop(future)
        # A statement that committed just as its time ran out has happened, and must be reported as such.
        if future.done() and not future.cancelled() and (in_time or not future.exception()):
            return future.result()
        raise DatabaseError(f"The query was stopped at its time limit of {format_duration(execution.timeout)}.")

    async def _stop(self, future: asyncio.Future[Rows]) -> None:
        future.add_done_callback(lambda _: future.cancelled() or future.exception())
        if execution := self._running.pop(future, None):
            execution.stopped = True
            # An interrupt that comes before its statement begins is lost, so it is repeated.
            for _ in range(STOP_ATTEMPTS):
                if future.done():
                    return
                await asyncio.to_thread(execution.interrupt)
                await asyncio.wait([future], timeout=0.2)

    async def _close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        await asyncio.gather(*map(self._stop, list(self._running)))
