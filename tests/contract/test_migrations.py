from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from seams.errors import InvalidInput, SeamsError, Unavailable
from seams.ledger import Ledger
from seams.ledger.db.columns import metadata
from seams.ledger.db.migrations import additions


def migrate(url):
    with closing(Ledger(url)) as ledger:
        ledger.migrate()


def test_processes_that_start_at_once_make_the_tables_that_the_code_expects(ledger_url):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, [ledger_url] * 4))

    def compare(tx):
        found = inspect(tx.connection)
        listing = "SELECT indexname FROM pg_indexes" if tx.postgres else "SELECT name FROM sqlite_master"
        indexes = set(tx(text(listing)).scalars())
        for table in metadata.sorted_tables:
            columns = {each["name"]: each["nullable"] for each in found.get_columns(table.name)}
            assert columns == {each.name: each.nullable for each in table.columns}
            assert {each.name for each in table.indexes} <= indexes

    with closing(Ledger(ledger_url)) as ledger:
        ledger.read(compare)


def test_an_addition_is_made_once_and_leaves_the_format_to_older_roles(ledger_url, tmp_path, monkeypatch):
    migrate(ledger_url)
    script = "from alembic import op\ndef upgrade():\n    op.execute('CREATE TABLE more (id integer)')\n"
    (tmp_path / "9999_more.py").write_text(script)
    monkeypatch.setattr(additions, "__path__", [*additions.__path__, str(tmp_path)])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(migrate, [ledger_url] * 2))
    with closing(Ledger(ledger_url)) as ledger:
        query = text("SELECT version_num, (SELECT count(*) FROM more) FROM alembic_version")
        assert ledger.read(lambda tx: tuple(tx(query).one())) == ("0001", 0)


def test_a_ledger_from_a_newer_release_is_refused(ledger_url):
    with closing(Ledger(ledger_url)) as ledger:
        ledger.migrate()
        ledger.write(lambda tx: tx(text("UPDATE alembic_version SET version_num = '9999'")))
    with pytest.raises(SeamsError, match="newer release"):
        migrate(ledger_url)


def test_a_ledger_that_cannot_be_used_is_named_without_its_password(tmp_path):
    for url in ("mysql://host/db", "nonsense", f"sqlite:///{tmp_path}/missing/ledger.db"):
        with pytest.raises(InvalidInput, match="SEAMS_LEDGER_URL"):
            migrate(url)
    (tmp_path / "notes.db").write_text("Not a database. " * 100)
    for url in (f"sqlite:///{tmp_path}/notes.db", f"postgresql://me:s3cret@/db?host={tmp_path}"):
        with pytest.raises(Unavailable, match="SEAMS_LEDGER_URL") as raised:
            migrate(url)
        assert "s3cret" not in str(raised.value)


def test_a_sqlite_that_is_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidInput, match=r"needs 3\.35"):
        Ledger(f"sqlite:///{tmp_path / 'ledger.db'}")
