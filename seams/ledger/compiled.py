"""Statements that are compiled once, and then go straight to the driver.

Executing through SQLAlchemy takes four times the processor time that the driver does. So the few statements that every
job and every step runs are kept this way. They cannot hold an `IN` over a list of parameters.
"""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Boolean, Connection, Dialect, Insert, Select, Table, TextClause, Update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.dml import Delete

from seams.ledger.schema import Document

Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete | TextClause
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
        readers = {Document: Document.read, Boolean: bool}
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
        fields = list(found)
        for at, read in self._readers:
            fields[at] = read(fields[at])
        return self._row._make(fields)


class Compiled:
    """An insert or update sets the columns that its values name. A function makes the statement for a dialect."""

    def __init__(self, statement: Statement | Callable[[str], Statement]) -> None:
        self._statement = statement
        self._forms: dict[tuple[str, ...], _Form] = {}

    def run(self, connection: Connection, values: Values | list[dict[str, Any]] | None = None) -> Rows:
        """Given a list, it runs once for each item."""
        several = values if isinstance(values, list) else [values or {}]
        dialect = connection.dialect.name
        if not (form := self._forms.get(key := (dialect, *several[0]))):
            statement = self._statement(dialect) if callable(self._statement) else self._statement
            form = self._forms[key] = _Form(statement, _DIALECTS[dialect], key[1:])
        cursor = _cursor(connection)
        try:
            if len(several) > 1:
                cursor.executemany(form.text, [form.arguments(each) for each in several])
                return Rows()
            cursor.execute(form.text, form.arguments(several[0]))
            return Rows(map(form.row, cursor.fetchall()) if form.returns else ())
        except connection.dialect.loaded_dbapi.Error as error:
            raise _translated(connection, cursor, form.text, error) from error


def _cursor(connection: Connection) -> Any:
    pooled = connection.connection
    if not (cursor := pooled.info.get("cursor")):
        driver: Any = pooled.driver_connection
        if connection.dialect.name == "postgresql":
            from psycopg import RawCursor

            cursor = pooled.info["cursor"] = RawCursor(driver)
        else:
            cursor = pooled.info["cursor"] = driver.cursor()
    return cursor


def _translated(connection: Connection, cursor: Any, text: str, error: Any) -> BaseException:
    """The error as SQLAlchemy would have raised it."""
    if connection.dialect.is_disconnect(error, cursor.connection, cursor):
        # Meeting the broken connection itself, SQLAlchemy drops it and those that have waited in the pool beside it.
        with suppress(DBAPIError):
            connection.exec_driver_sql("SELECT 1")
    base, broken = connection.dialect.loaded_dbapi.Error, connection.invalidated
    translated: BaseException = DBAPIError.instance(text, None, error, base, connection_invalidated=broken)
    return translated
