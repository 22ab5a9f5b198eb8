"""Which of the runs that wait may start on a worker."""

from collections.abc import Iterable, Iterator

from seams.records.resources import Resources
from seams.records.routes import Route


def admitted(in_line: Iterable[str], free: Resources) -> Iterator[str]:
    """The routes whose first run fits. Lest it starve, one that does not keeps what it needs from those behind."""
    for route in in_line:
        if free.holds(needed := Route.parse(route).capacity.resources):
            yield route
        else:
            free = free.less([needed])
