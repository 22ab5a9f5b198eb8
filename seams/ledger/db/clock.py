"""PostgreSQL's clock, as a role reads it without asking each time. Its own machine's may be wrong, or be set."""

import math
import time

from sqlalchemy import Connection

CHECK_EVERY = 5.0
PROMPT = 0.25

_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""Nobody can set it, and it goes on while the machine sleeps."""


class ServerClock:
    def __init__(self) -> None:
        self._offset, self._checked_at = time.time() - time.clock_gettime(_STEADY), -math.inf

    def now(self) -> float:
        return time.clock_gettime(_STEADY) + self._offset

    def check(self, connection: Connection) -> None:
        if (sent := time.clock_gettime(_STEADY)) - self._checked_at < CHECK_EVERY:
            return
        theirs = connection.exec_driver_sql("SELECT date_part('epoch', clock_timestamp())").scalar_one()
        received = time.clock_gettime(_STEADY)
        # The server read its clock between the two. So even a slow answer corrects a clock that is further off than
        # the answer took, and no answer disturbs one that is right.
        self._offset = min(max(self._offset, theirs - received), theirs - sent)
        if received - sent < PROMPT:
            self._checked_at = received
