"""A database that neither answers nor refuses, and a client that stops while it holds locks.

A statement may be slow for a good reason. So when a connection has been silent for a moment, the server is asked about
it on a new one. The wait is broken off if that one is silent too, if the server is at work on no such statement, as
when a NAT has forgotten the connection, or at last if it has gone on for `LONGEST`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from sqlalchemy import Engine, event, text

from seams.errors import Unavailable
from seams.ledger.db.transaction import Tx
from seams.runtime.supervision import supervised_thread

if TYPE_CHECKING:
    from seams.ledger.db.connection import TimedConnection

SLOW = 2.0
PROBE_WITHIN = 5.0
LONGEST = 300.0

# A pooler makes up the process ids that it tells its clients. Behind one, any statement of the right age may be ours.
_AT_WORK = """
    SELECT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE pid <> pg_backend_pid() AND wait_event_type IS DISTINCT FROM 'Client'
        AND CASE WHEN pg_backend_pid() = %(asking)s THEN pid = %(pid)s ELSE
            datname = current_database() AND usename = current_user AND state = 'active'
            AND extract(epoch FROM clock_timestamp() - xact_start) > %(silence)s / 2
            AND extract(epoch FROM clock_timestamp() - query_start) < %(silence)s + 1
        END
    )
"""

_STALLED = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND application_name = current_setting('application_name') AND application_name <> ''
    AND backend_xid IS NOT NULL AND wait_event_type = 'Client'
    AND extract(epoch FROM clock_timestamp() - state_change) > :seconds
""")


def evict_stalled(tx: Tx, seconds: float) -> int:
    """End the transactions of roles that have stopped where PostgreSQL's own timeout does not run.

    That is amid a batch or a long answer, and also after a batch: the driver's last message there cancels the timer.
    """
    return len(tx(_STALLED, {"seconds": seconds}).all()) if tx.postgres else 0


class Stalls:
    """Calls that queue behind a stalled one share its failure, where each would otherwise wait as long again."""

    def __init__(self, engine: Engine, lease: float, unavailable: Callable[[str], Unavailable]) -> None:
        self._unavailable = unavailable
        self._failed_at, self._cause = -inf, ""
        self._slow, self._unexplained, self._longest = min(SLOW, max(lease / 5, 0.75)), max(lease, 10), LONGEST
        self._connections: WeakSet[TimedConnection] = WeakSet()
        self._open: Callable[..., TimedConnection]
        self._listing, self._closed = threading.Lock(), threading.Event()
        if engine.dialect.name == "postgresql":
            event.listen(engine, "do_connect", self._connect)
            supervised_thread("Watching the ledger's connections", self._watch)

    def close(self) -> None:
        self._closed.set()

    def note(self, cause: str) -> None:
        self._cause, self._failed_at = cause, monotonic()

    def check(self, since: float) -> None:
        if self._failed_at > since:
            raise self._unavailable(self._cause)

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """For a migration, which takes as long as the ledger is large."""
        self._longest = inf
        try:
            yield
        finally:
            self._longest = LONGEST

    def _connect(self, _: object, __: object, arguments: Any, options: Any) -> Any:
        from seams.ledger.db.connection import TimedConnection

        self._open = lambda **more: TimedConnection.connect(*arguments, **options | more)
        connection = self._open()
        with self._listing:
            self._connections.add(connection)
        return connection

    def _all(self) -> "list[TimedConnection]":
        with self._listing:
            return list(self._connections)

    def _watch(self) -> None:
        while not self._closed.wait(self._slow / 2):
            now = monotonic()
            if silent := {each: at for each in self._all() if (at := each.silent_since) and now - at > self._slow}:
                self._judge(silent)

    def _judge(self, silent: "dict[TimedConnection, float]") -> None:
        allowed = self._allowances(silent)
        # Only those that are still in the same wait: it may be this process that was paused.
        still = [each for each, since in silent.items() if each.silent_since == since and not each.has_unread()]
        if allowed is None:
            if still:
                self.note("it does not answer")
                for connection in self._all():
                    connection.hang_up()
            return
        for connection in still:
            if (silence := monotonic() - silent[connection]) > allowed[connection]:
                if silence > self._longest:
                    self.note(f"a statement has had no answer for {self._longest:g}s")
                connection.hang_up()

    def _allowances(self, silent: "dict[TimedConnection, float]") -> "dict[TimedConnection, float] | None":
        """For how long each may be silent, by what the server says. None if it says nothing."""
        from psycopg import Error
        from psycopg.errors import ConnectionTimeout

        began = monotonic()
        try:
            with closing(self._open(autocommit=True, prepare_threshold=None)) as probe:
                (timer := threading.Timer(PROBE_WITHIN, probe.hang_up)).start()
                try:
                    return {each: self._longest if _at_work(probe, each, at) else 0 for each, at in silent.items()}
                finally:
                    timer.cancel()
        except Error as error:
            if isinstance(error, ConnectionTimeout) or monotonic() - began >= PROBE_WITHIN:
                return None
            return dict.fromkeys(silent, inf if self._longest == inf else self._unexplained)  # it refused to say


def _at_work(probe: "TimedConnection", connection: "TimedConnection", since: float) -> bool:
    facts = {"asking": probe.info.backend_pid, "pid": connection.info.backend_pid, "silence": monotonic() - since}
    return bool(probe.execute(_AT_WORK, facts).fetchall()[0][0])
