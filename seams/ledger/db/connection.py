"""A connection to PostgreSQL that knows for how long it has been waiting without a word from the server."""

import os
import select
import socket
from collections.abc import Generator
from contextlib import suppress
from time import monotonic
from typing import Any

from psycopg import Connection, Error


class TimedConnection(Connection[Any]):
    silent_since: float | None = None
    """When bytes last moved, while it waits for the server."""
    pooled = False
    """Behind a pooler, each transaction may get another server: no setting or prepared statement outlasts one."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        """Every exchange of psycopg's own passes through here."""
        self.silent_since = monotonic()
        try:
            return super().wait(self._timed(gen), *args, **kwargs)
        finally:
            self.silent_since = None

    def _timed(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        ready = None
        try:
            while True:
                if ready := (yield exchange.send(ready)):
                    self.silent_since = monotonic()
        except StopIteration as done:
            return done.value

    def has_unread(self) -> bool:
        """Then it is this process that is slow, and not the server."""
        with suppress(Error):
            poll = select.poll()
            poll.register(self.fileno(), select.POLLIN)
            return bool(poll.poll(0))
        return False

    def hang_up(self) -> None:
        """From any thread. The one that waits on it gets an error."""
        with suppress(Error, OSError), socket.socket(fileno=os.dup(self.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)
