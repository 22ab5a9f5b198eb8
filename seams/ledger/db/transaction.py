"""One transaction, and what it has to tell others once it commits."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, overload

from sqlalchemy import Connection, CursorResult, Executable, Table

from seams.domain.metrics import Measure
from seams.errors import Conflict
from seams.ledger.db.compiled import Compiled, Rows, Upsert, flush, upsert
from seams.ledger.db.counter_buffer import Count
from seams.records.notices import Channel, Notice

Parameters = Mapping[str, Any] | list[dict[str, Any]] | None


@cache
def _adding(table: Table) -> Compiled:
    return Compiled(lambda dialect: upsert(dialect, table).on_conflict_do_nothing().returning(table.columns[0]))


class Fenced(Conflict):
    """The claim that a write names is no longer the run's."""


@dataclass
class Tx:
    _connection: Connection
    now: float
    """On the database's clock."""
    grace: float
    notices: list[Notice] = field(default_factory=list)
    due: deque[str] = field(default_factory=deque)
    """Runs with a wait that this transaction has made due."""
    counts: list[Count] = field(default_factory=list)
    served: dict[str, bool] = field(default_factory=dict)
    """Whether a route has a worker, which the submits that share a commit need ask only once."""
    endings: dict[str, Any] = field(default_factory=dict)
    """Whether a run has ended, which the claims of its children that share a commit need ask only once."""

    @property
    def connection(self) -> Connection:
        """With all that the transaction has run so far sent."""
        flush(self._connection)
        return self._connection

    @property
    def postgres(self) -> bool:
        return self._connection.dialect.name == "postgresql"

    @overload
    def __call__(self, statement: Compiled, values: Parameters = None) -> Rows: ...

    @overload
    def __call__(self, statement: Executable, values: Parameters = None) -> CursorResult[*tuple[Any, ...]]: ...

    def __call__(self, statement: Compiled | Executable, values: Parameters = None) -> object:
        if isinstance(statement, Compiled):
            return statement.run(self._connection, values)
        return self.connection.execute(statement, values)

    def insert(self, table: Table) -> Upsert:
        return upsert(self._connection.dialect.name, table)

    def add(self, table: Table, **values: Any) -> bool:
        """Insert a row unless its key is taken, and say whether it was inserted."""
        return bool(self(_adding(table), values))

    def tell(self, channel: Channel, key: str, data: str = "") -> None:
        self.notices.append(Notice(channel, key, data))

    def count(self, measure: Measure, value: float, *labels: str | None) -> None:
        self.counts.append((measure, value, labels))
