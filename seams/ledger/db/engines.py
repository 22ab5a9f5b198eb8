"""Connections to SQLite and PostgreSQL, set up so that both behave alike."""

import re
import sqlite3
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from seams.errors import InvalidInput

_FORMS = "Write it like sqlite:////path/ledger.db or postgresql://user:password@host/database."
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^/]*@)?)([^/?@]*,[^/?@]*)([/?][^@]*)?")
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+|.*:.*:.*))(?::(\d*))?")


def _read_url(text: str) -> URL:
    """SQLAlchemy takes several hosts only in the query, and libpq's spelling has them before the path."""
    several = _SEVERAL_HOSTS.fullmatch(text)
    url = make_url(several[1] + (several[3] or "") if several else text)
    addresses = (several[2] if several else ",".join(url.normalized_query.get("host", ()))).split(",")
    if len(addresses) == 1:
        return url
    given = ",".join(url.normalized_query.get("port", ())).split(",")
    hosts, ports = [], []
    for address, port in zip(addresses, given * len(addresses) if len(given) == 1 else given, strict=True):
        if not (parts := _HOST.fullmatch(address)):
            raise ValueError(address)
        hosts.append(unquote(parts[1] or parts[2]))
        ports.append(str(int(parts[3] or port or url.port or 5432)))
    return url.update_query_dict({"host": ",".join(hosts), "port": ",".join(ports)})


def _hosts(url: URL) -> list[str]:
    """Those in its query, each with its port."""
    hosts, ports = (str(url.query.get(name, "")).split(",") for name in ("host", "port"))
    return [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in zip(hosts, ports, strict=False)]


def shown(url: URL) -> str:
    """Without its password and its options."""
    bare = url.set(drivername=url.get_backend_name(), query={})
    if len(hosts := _hosts(url)) < 2:
        return bare.render_as_string(hide_password=True)
    return bare._replace(host="HOSTS", port=None).render_as_string(hide_password=True).replace("HOSTS", ",".join(hosts))


def parse_url(text: str) -> URL:
    try:
        url = _read_url(text)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"SEAMS_LEDGER_URL is not a database URL. {_FORMS}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InvalidInput(f"SEAMS_LEDGER_URL must name a SQLite file or a PostgreSQL database. {_FORMS}")
    if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
        raise InvalidInput(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the ledger needs 3.35 or newer. "
            "Use another Python, or set SEAMS_LEDGER_URL to a PostgreSQL database."
        )
    if not Path(url.database or "").parent.is_dir():
        raise InvalidInput(f"SEAMS_LEDGER_URL: the folder of {url.database} does not exist. Make it, or name another.")
    return url


def make_engine(url: URL, lease: float, connections: int) -> Engine:
    """Its connections commit each statement, until `Ledger` says BEGIN: a plain read is then one round trip."""
    options: dict[str, Any] = {
        "isolation_level": "AUTOCOMMIT",
        "pool_size": connections,
        "max_overflow": 0,
        "pool_use_lifo": True,
        "pool_reset_on_return": None,
        "hide_parameters": True,
    }
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": max(lease, 10), "check_same_thread": False}, **options)
        event.listen(engine, "connect", _prepare_sqlite)
        return engine

    def prepare(connection: Any, _: object) -> None:
        # A pooler makes up the process id that it tells its client.
        [(pid,)] = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
        if pid == connection.info.backend_pid:
            connection.execute(timeouts(lease, local=False), prepare=False)
        else:
            connection.pooled, connection.prepare_threshold = True, None
        connection.commit()

    # Without these a server that has vanished, rather than refused, holds a thread for a quarter of an hour.
    liveness = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}
    defaults = {"application_name": "seams", **liveness}
    if len(_hosts(url)) > 1:
        # A standby answers too, and a host that has vanished holds up each new connection to the next.
        defaults |= {"target_session_attrs": "read-write", "connect_timeout": 2}
    engine = create_engine(url, connect_args={k: v for k, v in defaults.items() if k not in url.query}, **options)
    event.listen(engine, "connect", prepare)
    return engine


def timeouts(lease: float, *, local: bool) -> str:
    """Below the lease, so that a paused process loses its locks before its work is given to another."""
    limits = {"lock_timeout": lease * 750, "idle_in_transaction_session_timeout": lease * 500}
    return "SELECT " + ", ".join(f"set_config('{name}', '{int(ms)}', {local})" for name, ms in limits.items())


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Of the processes that switch a new file at once, all but one are refused, without the wait that other locks get.
    deadline = time.monotonic() + 2
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = FULL")


def is_contention(error: DBAPIError) -> bool:
    """A deadlock, a lock not had in time, or a transaction that was ended for idling: nothing was committed."""
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return getattr(error.orig, "sqlstate", None) in ("40001", "40P01", "55P03", "25P03")


def is_read_only(error: DBAPIError) -> bool:
    """The server is no longer the primary, and a new connection may find the one that is."""
    return getattr(error.orig, "sqlstate", None) == "25006"


def is_refusal(error: DBAPIError) -> bool:
    """PostgreSQL has answered a statement with an error, and goes on."""
    return getattr(getattr(error.orig, "diag", None), "severity_nonlocalized", None) == "ERROR"


def is_outage(error: DBAPIError) -> bool:
    """The database is away, full or read-only, as opposed to having refused a statement of ours."""
    if isinstance(error.orig, sqlite3.Error):
        causes = ("BUSY", "FULL", "IOERR", "CANTOPEN", "READONLY", "NOTADB", "CORRUPT", "PROTOCOL")
        return getattr(error.orig, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(causes)
    state = getattr(error.orig, "sqlstate", None)
    no_answer = state is None and type(error.orig).__name__ in ("OperationalError", "ConnectionTimeout")
    return error.connection_invalidated or no_answer or (state or "").startswith(("08", "53", "57", "58", "25006"))
