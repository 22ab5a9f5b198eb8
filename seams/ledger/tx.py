"""One transaction, and what it has to tell others once it commits."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, CursorResult, Executable, Table
from sqlalchemy.dialects import postgresql, sqlite

from seams.errors import Conflict
from seams.ledger.tally import Count
from seams.records.measures import Measure
from seams.records.notices import Channel, Notice


class Fenced(Conflict):
    """The claim that a write names is no longer the run's."""


@dataclass
class Tx:
    connection: Connection
    now: float
    """On the database's clock."""
    grace: float
    notices: list[Notice] = field(default_factory=list)
    due: deque[str] = field(default_factory=deque)
    """Runs with a wait that this transaction has made due."""
    counts: list[Count] = field(default_factory=list)

    @property
    def postgres(self) -> bool:
        return self.connection.dialect.name == "postgresql"

    def __call__(
        self, statement: Executable, values: Mapping[str, Any] | list[dict[str, Any]] | None = None
    ) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def insert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that can say what to do on a conflict."""
        return postgresql.insert(table) if self.postgres else sqlite.insert(table)

    def add(self, table: Table, **values: Any) -> bool:
        """Insert a row unless its key is taken, and say whether it was inserted."""
        statement = self.insert(table).on_conflict_do_nothing().returning(table.columns[0])
        return self(statement, values).first() is not None

    def tell(self, channel: Channel, key: str) -> None:
        self.notices.append(Notice(channel, key))

    def count(self, measure: Measure, value: float, *labels: str | None) -> None:
        self.counts.append((measure, value, labels))
