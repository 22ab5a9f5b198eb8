"""Running transactions: the one place where they begin, retry, commit and announce themselves."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from itertools import count
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from seams.domain.backoff import backoff
from seams.errors import Unavailable
from seams.kernel import Service
from seams.ledger import monitoring, runs
from seams.ledger.db import engines, migrations
from seams.ledger.db.clock import ServerClock
from seams.ledger.db.compiled import discard, flush, has_answered, verbatim
from seams.ledger.db.counter_buffer import CounterBuffer
from seams.ledger.db.group_commit import GroupCommit
from seams.ledger.db.stalls import SLOW, Stalls
from seams.ledger.db.transaction import Tx
from seams.records.notices import Notice
from seams.runtime import tls
from seams.runtime.fault_points import fault_point

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_TRIES = 4


def _cause(error: DBAPIError) -> str:
    return " ".join(str(error.orig).splitlines()[0].split())


async def patiently(
    attempt: Callable[[], Awaitable[T]],
    as_long_as: Callable[[], bool] = lambda: True,
    note: Callable[[str | None], Awaitable[None]] | None = None,
) -> T:
    """Try until the ledger, or the store, is back. `note` hears the cause of each delay, and None once that is over."""
    for failures in count():
        try:
            result = await attempt()
        except Unavailable as error:
            if not as_long_as():
                raise
            if note:
                await note(str(error))
            elif not failures:
                log.warning("%s Waiting for it.", error)
            await asyncio.sleep(backoff(failures + 1, 0.1, 1))
        else:
            if note and failures:
                await note(None)
            return result
    raise AssertionError


class Ledger(Service, name="ledger"):
    def __init__(
        self,
        url: str,
        *,
        lease: float = 10,
        grace: float = 60,
        connections: int = 8,
        announce: Callable[[Sequence[Notice]], None] = lambda notices: None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        """`clock` stands in for the database's, for tests that move time."""
        parsed = engines.parse_url(url)
        self.url = engines.shown(parsed)
        self.lease, self.grace, self.announce = lease, grace, announce
        self._engine = engines.make_engine(parsed, lease, connections)
        self._postgres = self._engine.dialect.name == "postgresql"
        self._threads = ThreadPoolExecutor(connections, "ledger")
        # SQLite's writers poll for its lock, in sleeps of growing length. Those of one process queue here instead.
        self._writing: AbstractContextManager[object] = nullcontext() if self._postgres else threading.Lock()
        self._stalls = Stalls(self._engine, lease, self._unavailable)
        self.counters = CounterBuffer(lambda counts: self.write(monitoring.add_to_counters, counts))
        self.group_commit = GroupCommit(self.awrite)
        self._server_clock = ServerClock()
        self._clock = clock or (self._server_clock.now if self._postgres else time.time)

    def now(self) -> float:
        """The time on the database's clock, whose distance from ours is measured every few seconds."""
        return self._clock()

    def migrate(self) -> None:
        if not self.read(migrations.is_current):
            with self._stalls.unhurried():
                self.write(migrations.upgrade)

    def close(self) -> None:
        began = time.monotonic()
        self._threads.shutdown(cancel_futures=True)
        with suppress(Unavailable):
            self._stalls.check(began)
            self.counters.close()
        self._stalls.close()
        self._engine.dispose()

    def read(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._retrying(lambda connection: query(self._tx(connection), *args, **kwargs))

    def write(self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Raises `Unavailable` in an outage. If the connection broke during the commit, it may have taken effect."""

        began = time.monotonic()

        def transact(connection: Connection) -> tuple[T, Tx]:
            with self._writing:
                self._stalls.check(began)
                self._begin(connection)
                try:
                    tx = self._tx(connection)
                    result = transition(tx, *args, **kwargs)
                    runs.settle(tx)
                    if not has_answered(connection):
                        flush(connection)  # so that a connection which died while idle is known to have changed nothing
                    if tx.notices:
                        fault_point(f"before-{transition.__name__}")
                    self._commit(connection)
                except BaseException:
                    self._roll_back(connection)
                    raise
            return result, tx

        result, tx = self._retrying(transact)
        self.counters.extend(tx.counts)
        if tx.notices:
            fault_point(f"after-{transition.__name__}")
            self.announce(tx.notices)
        return result

    async def aread(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(partial(self.read, query, *args, **kwargs))

    async def awrite(self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(partial(self.write, transition, *args, **kwargs))

    async def insist(self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Write, waiting out any outage. The transition must be safe to run twice."""
        return await patiently(partial(self.awrite, transition, *args, **kwargs))

    async def consult(self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Read, waiting out any outage."""
        return await patiently(partial(self.aread, query, *args, **kwargs))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        began = time.monotonic()

        def in_turn() -> T:
            self._stalls.check(began)
            return work()

        return await asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, in_turn)

    def _tx(self, connection: Connection) -> Tx:
        if self._postgres:
            self._server_clock.check(connection)
        return Tx(connection, round(self.now(), 6), self.grace)

    def _retrying(self, work: Callable[[Connection], T]) -> T:
        for tries in count(1):
            began = time.monotonic()
            try:
                with self._engine.connect() as connection:
                    return work(connection)
            except DBAPIError as error:
                contention = engines.is_contention(error)
                if not contention and not engines.is_outage(error):
                    raise
                self._stalls.check(began)
                if refused := tls.refusal(f"the ledger at {self.url}", error.orig):
                    raise Unavailable(refused) from error
                if engines.is_read_only(error):
                    self._engine.dispose()
                if not contention and not error.connection_invalidated and time.monotonic() - began > SLOW:
                    self._stalls.note(_cause(error))
                # A pooled connection that died while idle says nothing about the server now.
                if tries >= _TRIES or not (error.connection_invalidated or (contention and self._postgres)):
                    raise self._unavailable(_cause(error)) from error
                time.sleep(backoff(tries, 0.01))
            except PoolTimeout as error:
                raise self._unavailable("every connection to it is still waiting for an answer") from error
        raise AssertionError

    def _begin(self, connection: Connection) -> None:
        try:
            verbatim("BEGIN" if self._postgres else "BEGIN IMMEDIATE").run(connection)
            if getattr(connection.connection.driver_connection, "pooled", False):
                verbatim(engines.timeouts(self.lease, local=True)).run(connection)
        except DBAPIError as error:
            if engines.is_contention(error):
                self._stalls.note(f"{_cause(error)} by another process")  # before the next writer in line goes on
            raise

    def _commit(self, connection: Connection) -> None:
        try:
            verbatim("COMMIT").run(connection)
            flush(connection)
        except DBAPIError as error:
            if engines.is_refusal(error):
                raise  # of a statement that went with the commit, which then did not run
            # Not retried here: only the caller knows whether its transition is safe to run twice.
            raise self._unavailable(_cause(error)) from error

    @staticmethod
    def _roll_back(connection: Connection) -> None:
        if not connection.invalidated:
            try:
                discard(connection)
                verbatim("ROLLBACK").run(connection)
                flush(connection)
            except DBAPIError:
                connection.invalidate()

    def _unavailable(self, cause: str) -> Unavailable:
        return Unavailable(f"The ledger at {self.url} is unavailable: {cause}. Check it, and SEAMS_LEDGER_URL.")
