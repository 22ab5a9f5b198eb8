"""Sending PostgreSQL several statements in one round trip, with libpq's pipeline mode.

psycopg's own `pipeline()` saves the waiting, but takes three times the processor time that this does.
"""

import select
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from time import monotonic
from typing import Any

from psycopg import Error, pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import InvalidSqlStatementName, error_from_result
from psycopg.pq.abc import PGresult

from seams.ledger.db.connection import TimedConnection


class Pipeline:
    """Of one connection. What is added goes out in its order, at the next `send`."""

    def __init__(self, connection: TimedConnection) -> None:
        self._connection, self._libpq, self._adapter = connection, connection.pgconn, Transformer(connection)
        self._names: dict[str, bytes] = {}
        self.unsent: list[tuple[str, Sequence[Any]]] = []

    @property
    def in_transaction(self) -> bool:
        return self._libpq.transaction_status == pq.TransactionStatus.INTRANS

    def add(self, text: str, arguments: Sequence[Any]) -> None:
        self.unsent.append((text, self._adapter.dump_sequence(arguments, [PyFormat.TEXT] * len(arguments))))

    def send(self, last: int = 1) -> list[tuple[Any, ...]]:
        """The rows of the last statements, which are alike. One that fails raises, and none after it runs."""
        statements, self.unsent = self.unsent, []
        rows: list[tuple[Any, ...]] = []
        for at, result in enumerate(self._exchange([self._call(*each) for each in statements])[-last:]):
            self._adapter.set_pgresult(result, set_loaders=not at)
            rows += self._adapter.load_rows(0, result.ntuples, tuple)
        return rows

    def _call(self, text: str, arguments: Sequence[Any]) -> Callable[[], None]:
        if not arguments or self._connection.pooled:
            return partial(self._libpq.send_query_params, text.encode(), arguments or None)
        if text not in self._names:
            self._exchange([partial(self._libpq.send_prepare, name := b"seams%d" % len(self._names), text.encode())])
            self._names[text] = name
        return partial(self._libpq.send_query_prepared, self._names[text], arguments)

    def _exchange(self, calls: Sequence[Callable[[], None]]) -> list[PGresult]:
        refusal: Error | None = None
        results = []
        try:
            self._libpq.enter_pipeline_mode()
            for call in calls:
                call()
            self._libpq.pipeline_sync()
            for result in self._results():
                results.append(result)
                if result.status == pq.ExecStatus.FATAL_ERROR:
                    refusal = refusal or error_from_result(result)
            self._libpq.exit_pipeline_mode()
        except BaseException as error:
            self._connection.close()  # answers may still be under way
            if not (refusal and isinstance(error, Error)):  # else the server has said why it hung up
                raise
        if isinstance(refusal, InvalidSqlStatementName):
            self._connection.close()  # psycopg has dropped every prepared statement, as it does in a migration
        if refusal:
            raise refusal
        return results

    def _results(self) -> Iterator[PGresult]:
        libpq, poll = self._libpq, select.poll()
        while True:
            socket = libpq.socket  # raises once the connection is lost
            if (writing := libpq.flush()) or libpq.is_busy():
                poll.register(socket, select.POLLIN | (select.POLLOUT if writing else 0))
                self._connection.silent_since = monotonic()
                poll.poll()
                self._connection.silent_since = None
                libpq.consume_input()
            elif result := libpq.get_result():
                if result.status == pq.ExecStatus.PIPELINE_SYNC:
                    return
                yield result
