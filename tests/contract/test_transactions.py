"""Statements that wait to be sent together behave as if each had been sent at once."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy import bindparam, func, insert, select, text
from sqlalchemy.exc import IntegrityError

from seams.ledger import Ledger
from seams.ledger.db.compiled import Compiled, verbatim
from seams.ledger.fleet.tables import workspaces

ADD = Compiled(insert(workspaces))
VOLUMES = Compiled(select(workspaces.c.volume).where(workspaces.c.name > bindparam("after")).order_by("name"))


def add(tx, *names, volume="v"):
    tx(ADD, [{"name": name, "volume": volume, "created_at": tx.now} for name in names])


def names(tx):
    return tx(select(workspaces.c.name).order_by("name")).scalars().all()


def test_every_kind_of_read_sees_the_writes_before_it(desk):
    def change(tx):
        add(tx, "a")
        compiled = len(tx(VOLUMES, {"after": ""}))
        add(tx, "b")
        other = tx(select(func.count()).select_from(workspaces)).scalar()
        tx(verbatim("SAVEPOINT trial"))
        add(tx, "c")
        tx(verbatim("ROLLBACK TO trial"))
        add(tx, "d")
        return compiled, other

    assert (desk.write(change), desk.read(names)) == ((1, 2), ["a", "b", "d"])


def test_a_refused_write_or_an_exception_undoes_all_and_leaves_nothing_for_the_next_transaction(desk):
    def broken(tx):
        add(tx, "a")
        raise KeyError

    with pytest.raises(IntegrityError):
        desk.write(add, "a", "a", "b")
    with pytest.raises(KeyError):
        desk.write(broken)
    desk.write(add, "c")
    assert desk.read(names) == ["c"]


def test_more_than_a_socket_holds_goes_out_and_comes_back(desk):
    volume = "é" * 100_000

    def change(tx):
        add(tx, *map(str, range(100)), volume=volume)
        return [row.volume for row in tx(VOLUMES, {"after": ""})]

    assert desk.write(change) == [volume] * 100


@pytest.mark.parametrize("loss", ["connection", "prepared statements"])
def test_a_write_succeeds_once_after_postgresql_has_dropped_its(postgres, loss):
    url = postgres.new_database()
    with closing(Ledger(url, connections=1)) as ledger, psycopg.connect(url, autocommit=True) as other:
        ledger.write(lambda tx: workspaces.create(tx.connection))
        ledger.write(add, "a")
        if loss == "connection":
            backend = ledger.read(lambda tx: tx(select(func.pg_backend_pid())).scalar())
            other.execute("SELECT pg_terminate_backend(%s, 30000)", [backend])
        else:
            ledger.read(lambda tx: tx(text("DEALLOCATE ALL")))
        ledger.write(add, "b")
        assert ledger.read(names) == ["a", "b"]
