"""The database seam.

Every provider promises:

- A query is one statement, in a transaction and a session of its own. Its parameters are `$1`, `$2` and so on.
- Read-only is enforced by the database, not by reading the SQL.
- A result is read row by row and stops at its limits. A statement whose result was cut changes nothing.
- A timeout raises `DatabaseError`, as does every other failure. It, and a cancel, stop the work in the database.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from seams.errors import SeamsError
from seams.kernel import Registry, Service

MAX_ROWS = 100_000
MAX_SIZE = 4_000_000
"""Characters and bytes in one result."""

Parameter = bool | int | float | str | None
Value = Parameter | bytes
"""Any other type is given as the database's own text for it."""


class DatabaseError(SeamsError):
    pass


@dataclass(frozen=True)
class Query:
    sql: str
    parameters: Sequence[Parameter] = ()
    timeout: timedelta | None = None
    """It can only shorten the database's own limit."""
    max_rows: int = MAX_ROWS


@dataclass(frozen=True)
class Rows:
    columns: list[str] = field(default_factory=list)
    rows: list[list[Value]] = field(default_factory=list)
    cut: bool = False
    """There was more. The last row's values may be cut too."""
    changed: int | None = None
    """For a statement that returns no columns, how many rows it changed, if it is of a kind that counts them."""


def collect(columns: list[str], source: Iterable[Sequence[Value]], max_rows: int) -> Rows:
    """Reads no further than the limits need."""
    rows: list[list[Value]] = []
    room = MAX_SIZE
    for row in source:
        if len(rows) == min(max_rows, MAX_ROWS):
            return Rows(columns, rows, cut=True)
        rows.append([])
        for value in row:
            rows[-1].append(value[: max(room, 0)] if isinstance(value, str | bytes) else value)
            room -= 1 + len(value) if isinstance(value, str | bytes) else 8
        if room < 0:
            return Rows(columns, rows, cut=True)
    return Rows(columns, rows)


@dataclass(frozen=True)
class DatabaseFacts:
    dialect: str
    read_only: bool = True
    description: str = ""
    """What it holds, for the model."""


class Database(ABC):
    facts: DatabaseFacts

    @abstractmethod
    async def query(self, query: Query) -> Rows: ...


class Databases(Registry[Database], Service, name="databases"):
    """Providers by name."""


class AnyDatabase(Service, name="database"):
    """Provided while `Databases` has an entry. A consumer that injects it stays pending until then."""
