"""A database that neither answers nor refuses, and a client that stops while it holds locks.

A call may be slow for a good reason, as a migration is. So none has a deadline. Calls are broken off only when the
server does not answer a new connection either.
"""

import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any
from weakref import WeakSet

from sqlalchemy import Engine, event, text

from seams.errors import Unavailable
from seams.ledger.tx import Tx

SLOW = 2.0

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

    def __init__(self, engine: Engine, unavailable: Callable[[str], Unavailable]) -> None:
        self._unavailable = unavailable
        self._failed_at, self._cause = -inf, ""
        self.calls: dict[int, float] = {}
        """When the call that each thread is in began."""
        self._connections: WeakSet[Any] = WeakSet()
        self._probe: Callable[[], Any]
        self._listing, self._closed = threading.Lock(), threading.Event()
        if engine.dialect.name == "postgresql":
            event.listen(engine, "do_connect", self._connect)
            threading.Thread(target=self._watch, name="stalls", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def note(self, cause: str) -> None:
        self._cause, self._failed_at = cause, monotonic()

    def check(self, since: float) -> None:
        if self._failed_at > since:
            raise self._unavailable(self._cause)

    def _connect(self, dialect: Any, _: object, arguments: Any, options: Any) -> Any:
        self._probe = lambda: dialect.connect(*arguments, **options)
        connection = self._probe()
        with self._listing:
            self._connections.add(connection)
        return connection

    def _watch(self) -> None:
        from psycopg import Error
        from psycopg.errors import ConnectionTimeout

        while not self._closed.wait(SLOW / 2):
            slow = {call for call in self.calls.copy().items() if monotonic() - call[1] > SLOW}
            if slow and self._connections:
                try:
                    self._probe().close()
                except ConnectionTimeout:
                    if slow & self.calls.copy().items():  # else it was this process that had been paused
                        self.note("it does not answer")
                        self._hang_up()
                except Error:
                    pass  # a refusal is an answer

    def _hang_up(self) -> None:
        from psycopg import Error

        with self._listing:
            for connection in self._connections:
                with suppress(Error, OSError), socket.socket(fileno=os.dup(connection.fileno())) as end:
                    end.shutdown(socket.SHUT_RDWR)
