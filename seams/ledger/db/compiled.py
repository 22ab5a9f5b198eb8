"""Statements that are compiled once, and then go straight to the driver.

Executing through SQLAlchemy takes four times the processor time that the driver does. So the few statements that every
job and every step runs are kept this way. They cannot hold an `IN` over a list of parameters.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import Boolean, Connection, Dialect, Insert, Select, Table, TextClause, TextualSelect, Update, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.dml import Delete

from seams.ledger.db.columns import Document, Options

Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete | TextClause | TextualSelect
Upsert = postgresql.Insert | sqlite.Insert
Values = Mapping[str, Any]

_DIALECTS: dict[str, Dialect] = {
    "postgresql": postgresql.psycopg.dialect(paramstyle="numeric_dollar"),  # type: ignore[no-untyped-call]
    "sqlite": sqlite.dialect(),
}


def upsert(dialect: str, table: Table) -> Upsert:
    """An insert that can say what to do on a conflict."""
    return postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)


class Rows(list[Any]):
    """Named tuples."""

    def first(self) -> Any:
        return self[0] if self else None

    def scalar(self) -> Any:
        return self[0][0] if self else None


class _Form:
    """A statement's text for one database, and how values go in and come out."""

    def __init__(self, statement: Statement, dialect: Dialect, keys: Sequence[str]) -> None:
        compiled: Any = statement.compile(dialect=dialect, column_keys=list(keys))
        self.text: str = compiled.string
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
        self._binds = [(name, bind.value, isinstance(bind.type, Document)) for name, bind in binds]
        columns = list(getattr(statement, "exported_columns", ()))
        self._row: Any = namedtuple("Row", [column.key or "_" for column in columns], rename=True)  # type: ignore[misc]
        readers = {Document: Document.read, Options: Options.read, Boolean: bool}
        self._readers = [
            (at, readers[type(each.type)]) for at, each in enumerate(columns) if type(each.type) in readers
        ]
        self.returns = bool(columns)

    def arguments(self, values: Values) -> list[Any]:
        return [
            Document.write(values.get(name, fixed)) if document else values.get(name, fixed)
            for name, fixed, document in self._binds
        ]

    def row(self, found: Sequence[Any]) -> Any:
        if not self._readers:
            return self._row._make(found)
        fields = list(found)
        for at, read in self._readers:
            fields[at] = read(fields[at])
        return self._row._make(fields)


class Compiled:
    """An insert or update sets the columns that its values name. A function makes the statement for a dialect.

    On PostgreSQL, one that returns nothing waits to go out with the next that does, or with `flush`, and it is there
    that its error is raised. A select that is `unread` only takes locks, and waits likewise.
    """

    def __init__(self, statement: Statement | Callable[[str], Statement], *, unread: bool = False) -> None:
        self._statement, self._unread = statement, unread
        self._forms: dict[tuple[str, ...], _Form] = {}

    def run(self, connection: Connection, values: Values | list[dict[str, Any]] | None = None) -> Rows:
        """Given a list, it runs once for each item, and gives the rows of all."""
        several = values if isinstance(values, list) else [values or {}]
        dialect = connection.dialect.name
        if not (form := self._forms.get(key := (dialect, *several[0]))):
            statement = self._statement(dialect) if callable(self._statement) else self._statement
            form = self._forms[key] = _Form(statement, _DIALECTS[dialect], key[1:])
        try:
            if dialect == "postgresql":
                pipeline = _pipeline(connection)
                for each in several:
                    pipeline.add(form.text, form.arguments(each))
                return Rows(map(form.row, pipeline.send(len(several))) if form.returns and not self._unread else ())
            driver: Any = connection.connection.driver_connection
            if len(several) > 1 and not form.returns:
                driver.executemany(form.text, map(form.arguments, several))
                return Rows()
            return Rows(form.row(row) for each in several for row in driver.execute(form.text, form.arguments(each)))
        except connection.dialect.loaded_dbapi.Error as error:
            raise _translated(connection, form.text, error) from error


@cache
def verbatim(sql: str) -> Compiled:
    return Compiled(text(sql))


def flush(connection: Connection) -> None:
    """Send the statements that wait."""
    if (pipeline := connection.info.get("pipeline")) and pipeline.unsent:
        last = pipeline.unsent[-1][0]
        try:
            pipeline.send()
        except connection.dialect.loaded_dbapi.Error as error:
            raise _translated(connection, last, error) from error


def has_answered(connection: Connection) -> bool:
    """Whether PostgreSQL has seen the transaction begin."""
    pipeline = connection.info.get("pipeline")
    return bool(pipeline and pipeline.in_transaction)


def discard(connection: Connection) -> None:
    """Forget the statements that wait."""
    if pipeline := connection.info.get("pipeline"):
        pipeline.unsent.clear()


def _pipeline(connection: Connection) -> Any:
    if not (pipeline := connection.info.get("pipeline")):
        from seams.ledger.db.pipeline import Pipeline

        driver: Any = connection.connection.driver_connection
        pipeline = connection.info["pipeline"] = Pipeline(driver)
    return pipeline


def _translated(connection: Connection, sql: str, error: Any) -> BaseException:
    """The error as SQLAlchemy would have raised it."""
    if connection.dialect.is_disconnect(error, connection.connection.driver_connection, None):
        # Meeting the broken connection itself, SQLAlchemy drops it and those that have waited in the pool beside it.
        with suppress(DBAPIError):
            connection.exec_driver_sql("SELECT 1")
    base, broken = connection.dialect.loaded_dbapi.Error, connection.invalidated
    translated: BaseException = DBAPIError.instance(sql, None, error, base, connection_invalidated=broken)
    return translated
