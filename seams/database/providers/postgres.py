"""A PostgreSQL server as a database."""

import re
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any, cast

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.string import TextLoader
from pydantic import Field, field_validator

from seams.database.definition import DatabaseError, Databases, Query, Rows, collect
from seams.database.threaded import DatabaseConfig, Execution, ThreadedDatabase
from seams.kernel import Context

_NATIVE = ("bool", "int2", "int4", "int8", "float4", "float8", "bytea")
_DEFAULTS = {"connect_timeout": "5", "application_name": "seams", "keepalives_idle": "30"}

inject = (Databases,)


class Config(DatabaseConfig):
    url: str = Field(min_length=1, repr=False)

    @field_validator("url")
    @classmethod
    def _parses(cls, url: str) -> str:
        url = re.sub(r"^postgres(ql)?\+\w+://", "postgresql://", url.strip())
        try:
            conninfo_to_dict(url)
        except psycopg.Error:
            # The driver's own message repeats the URL, password and all.
            raise ValueError("write it like postgresql://user:password@host:5432/database") from None
        return url


class Postgres(ThreadedDatabase):
    def __init__(self, config: Config) -> None:
        super().__init__("PostgreSQL", config)
        self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(config.url) | {"client_encoding": "utf8"}

    def execute(self, execution: Execution) -> Rows:
        try:
            with closing(self._connect()) as connection:
                execution.interrupt = lambda: _cancel(connection)
                connection.read_only = self.facts.read_only
                # In case this worker dies. As the transaction's first query, it also fixes the access mode for good.
                limit = min(int(execution.timeout.total_seconds() * 1000) + 1000, 2**31 - 1)
                connection.execute("SELECT set_config('statement_timeout', $1, true)", [str(limit)])
                rows = _run(connection, execution.query)
                if execution.stopped:
                    raise DatabaseError("The query was stopped.")
                if not (self.facts.read_only or rows.cut):
                    connection.commit()
                return rows
        except (psycopg.Error, UnicodeError) as error:
            raise DatabaseError(str(error).strip()) from None

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            connection = psycopg.connect(cursor_factory=psycopg.RawCursor, **self._options)
        except psycopg.Error as error:
            cause = " ".join(str(error).split())
            raise DatabaseError(f"Cannot connect to PostgreSQL ({cause}). Check the url in its row's config.") from None
        # As the server prints them: Python's types cannot hold every value, such as a date of infinity.
        for each in connection.adapters.types:
            for oid in (each.array_oid,) if each.name in _NATIVE else (each.oid, each.array_oid):
                connection.adapters.register_loader(oid, TextLoader)
        return connection


def _run(connection: psycopg.Connection[Any], query: Query) -> Rows:
    columns, cursor = _columns(connection, query), connection.cursor()
    if not columns:
        cursor.execute(query.sql, query.parameters)
        return Rows(changed=cursor.rowcount if cursor.rowcount >= 0 else None)
    with closing(cast(Generator[Any, None, None], cursor.stream(query.sql, query.parameters))) as source:
        return collect(columns, source, query.max_rows)


def _columns(connection: psycopg.Connection[Any], query: Query) -> list[str]:
    """Asks the server what a statement returns, without running it. This also refuses more than one statement."""
    transformer = Transformer(connection)
    transformer.dump_sequence(query.parameters, [PyFormat.AUTO] * len(query.parameters))
    prepared = connection.pgconn.prepare(b"", query.sql.encode(), transformer.types)
    if prepared.status != psycopg.pq.ExecStatus.COMMAND_OK:
        raise DatabaseError(prepared.get_error_message())
    described = connection.pgconn.describe_prepared(b"")
    return [(described.fname(index) or b"").decode() for index in range(described.nfields)]


def _cancel(connection: psycopg.Connection[Any]) -> None:
    with suppress(psycopg.Error):
        connection.cancel_safe(timeout=1)


async def apply(ctx: Context, config: Config) -> None:
    await Postgres(config).mount(ctx, check="SELECT 1")
