"""The routes that a worker knows of, and its verdict on each."""

import time
from collections.abc import Iterable

from seams.kernel import Context
from seams.records.routes import PLAIN_JOBS, LaneName, Route

from .placement import objections

IDLE = 300.0
"""A route with no work for this many seconds is dropped, since each queue that is read slows every task."""
MAX_IDLE_ROUTES = 100


class KnownRoutes:
    def __init__(self, root: Context, volume: str) -> None:
        """It takes no note of the routes of other volumes, of which a fleet has as many as it has workers."""
        self._root, self._volumes = root, (None, volume)
        self._seen: dict[str, float] = {}
        self._verdicts: dict[str, list[str]] = {}

    def see(self, routes: Iterable[str]) -> bool:
        """True if any of them is new."""
        known = len(self._seen)
        for route in (each for each in routes if Route.parse(each).volume in self._volumes):
            self._seen[route] = time.monotonic()
            if route not in self._verdicts:
                self._verdicts[route] = objections(self._root, Route.parse(route))
        return len(self._seen) > known

    def refresh(self, queued: set[str]) -> None:
        """Judge the routes with queued runs again, since a secret may have come, and drop idle ones."""
        busy = {PLAIN_JOBS, *queued}
        idle = sorted(self._seen.keys() - busy, key=self._seen.__getitem__, reverse=True)
        for rank, route in enumerate(idle):
            if rank >= MAX_IDLE_ROUTES or time.monotonic() - self._seen[route] > IDLE:
                del self._seen[route], self._verdicts[route]
        for route in busy:
            self._verdicts.pop(route, None)
        self.see(busy)

    def accepted(self, lane: LaneName) -> set[str]:
        return {
            route
            for route, against in self._verdicts.items()
            if not against and Route.parse(route).capacity.lane is lane
        }

    def declined(self) -> dict[str, list[str]]:
        return {route: against for route, against in self._verdicts.items() if against}
