"""A SQLite file as a database."""

import sqlite3
from contextlib import closing

from seams.database.definition import DatabaseError, Databases, Rows, collect
from seams.database.threaded import DatabaseConfig, Execution, ThreadedDatabase
from seams.kernel import ConfigPath, Context

MAX_VALUE_BYTES = 64 << 20
LOCK_WAIT_SECONDS = 5

# These reach beyond their connection, to all of SQLite in the process, which may include the ledger.
_PROCESS_PRAGMAS = ("hard_heap_limit", "soft_heap_limit", "temp_store_directory", "data_store_directory")

inject = (Databases,)


class Config(DatabaseConfig):
    path: ConfigPath


class Sqlite(ThreadedDatabase):
    def __init__(self, config: Config) -> None:
        super().__init__("SQLite", config)
        self._path = config.path.absolute()

    def execute(self, execution: Execution) -> Rows:
        query = execution.query
        try:
            with closing(self._connect(execution)) as connection:
                connection.execute("BEGIN")
                parameters = {str(number): value for number, value in enumerate(query.parameters, 1)}
                with closing(connection.execute(query.sql, parameters)) as cursor:
                    if cursor.description:
                        rows = collect([column[0] for column in cursor.description], cursor, query.max_rows)
                    else:
                        rows = Rows(changed=cursor.rowcount if cursor.rowcount >= 0 else None)
                if execution.stopped:
                    raise DatabaseError("The query was stopped.")
                if not rows.cut:
                    connection.commit()
                return rows
        except (sqlite3.Error, OverflowError, UnicodeError, MemoryError) as error:
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB):
                raise DatabaseError(f"Cannot open {self._path}: {error}. Check the path in its row's config.") from None
            hint = " Parameters are written $1, $2 and so on." if "binding" in str(error).lower() else ""
            raise DatabaseError(f"{str(error).rstrip('.') or 'Out of memory'}.{hint}") from None

    def _connect(self, execution: Execution) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={'ro' if self.facts.read_only else 'rw'}"
        wait = min(LOCK_WAIT_SECONDS, execution.timeout.total_seconds())
        connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=wait)
        connection.text_factory = lambda data: data.decode(errors="replace")
        # ATTACH and VACUUM INTO would read and write other files, even from a read-only connection.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_authorizer(_authorize)
        connection.set_progress_handler(lambda: execution.stopped, 100_000)
        return connection


def _authorize(action: int, name: str | None, *_: str | None) -> int:
    refused = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() in _PROCESS_PRAGMAS
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


async def apply(ctx: Context, config: Config) -> None:
    await Sqlite(config).mount(ctx, check="SELECT count(*) FROM sqlite_master")
