"""Bringing a ledger's tables up to date, with Alembic, under a lock.

A module in `versions/` changes the format, and every older role then refuses the ledger. One in `additions/` only adds
tables or indexes, which older roles can ignore. It has `upgrade()` too, runs after the versions, and is noted as a
fact.
"""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from sqlalchemy import inspect, text

from seams.errors import SeamsError
from seams.ledger.db.facts import establish, fact
from seams.ledger.db.migrations import additions
from seams.ledger.db.transaction import Tx

HEAD = "0001"


def _revision(tx: Tx) -> str | None:
    if not inspect(tx.connection).has_table("alembic_version"):
        return None
    revision: str | None = tx(text("SELECT version_num FROM alembic_version")).scalar()
    if revision and revision > HEAD:
        raise SeamsError(
            f"The ledger was written by a newer release of Seams (format {revision}; this release reads up to {HEAD}). "
            "Upgrade Seams."
        )
    return revision


def _missing_additions(tx: Tx) -> list[str]:
    return sorted(each.name for each in iter_modules(additions.__path__) if not fact(tx, f"addition {each.name}"))


def is_current(tx: Tx) -> bool:
    return _revision(tx) == HEAD and not _missing_additions(tx)


def upgrade(tx: Tx) -> None:
    if tx.postgres:
        tx(text("SET LOCAL lock_timeout = 0"))
        tx(text("SET LOCAL idle_in_transaction_session_timeout = '5min'"))
        tx(text("SET LOCAL application_name = 'seams migration'"))  # which no scheduler takes for a stalled role
        tx(text("SELECT pg_advisory_xact_lock(hashtext('seams migrations'))"))
    if is_current(tx):
        return
    # Alembic takes a fifth of a second to import, and most starts have nothing for it to do.
    from alembic import command
    from alembic.config import Config
    from alembic.migration import MigrationContext
    from alembic.operations import Operations

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
    with Operations.context(MigrationContext.configure(tx.connection)):
        for name in _missing_additions(tx):
            import_module(f"{additions.__name__}.{name}").upgrade()
            establish(tx, f"addition {name}", "made")
