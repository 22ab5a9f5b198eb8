"""The promises of the database seam, as a pytest suite. Subclass `DatabaseConformance` as `Test...`.

Give it the fixtures `writable` and `read_only`: two providers for one database, which is empty for each test.
"""

import asyncio
from datetime import timedelta

import pytest

from seams.database.definition import MAX_SIZE, Database, DatabaseError, Parameter, Query, Rows

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


async def _rows(database: Database, sql: str, *parameters: Parameter) -> list[list[object]]:
    return [list(row) for row in (await database.query(Query(sql, parameters))).rows]


class DatabaseConformance:
    pytestmark = pytest.mark.anyio

    @pytest.fixture
    async def filled(self, writable: Database) -> None:
        await writable.query(Query("CREATE TABLE pets (id INTEGER, name TEXT)"))
        await writable.query(Query("INSERT INTO pets VALUES (1, 'Rex'), (2, NULL)"))

    async def test_rows_come_with_their_columns(self, filled: None, read_only: Database) -> None:
        everything = await read_only.query(Query("SELECT id, name FROM pets ORDER BY id;"))
        assert everything == Rows(["id", "name"], [[1, "Rex"], [2, None]])
        assert await read_only.query(Query("SELECT id FROM pets WHERE id > 5")) == Rows(["id"], [])

    async def test_parameters_are_numbered_and_stay_data(self, filled: None, writable: Database) -> None:
        name = "'); DROP TABLE pets; -- 100% ünï $1"
        assert (await writable.query(Query("INSERT INTO pets VALUES ($2, $1)", [name, 3]))).changed == 1
        assert await _rows(writable, "SELECT name FROM pets WHERE id = $1 AND name LIKE '%DROP%'", 3) == [[name]]
        assert await _rows(writable, "SELECT $1 + $2, $1", 2, 0.5) == [[2.5, 2]]

    @pytest.mark.parametrize(
        "sql",
        [
            "DELETE FROM pets",
            "WITH all_of AS (SELECT 1) DELETE FROM pets RETURNING id",
            "DROP TABLE pets",
            "CREATE TABLE more (id INTEGER)",
            "COMMIT; DELETE FROM pets",
        ],
    )
    async def test_read_only_refuses_a_change(self, filled: None, read_only: Database, sql: str) -> None:
        with pytest.raises(DatabaseError):
            await read_only.query(Query(sql))
        assert await _rows(read_only, "SELECT count(*) FROM pets") == [[2]]

    @pytest.mark.parametrize("sql", ["SELEC 1", "SELECT $1", "DELETE FROM pets; SELECT 1", "DELETE FROM pets\0 WHERE"])
    async def test_a_bad_statement_raises_and_changes_nothing(self, filled: None, writable: Database, sql: str) -> None:
        with pytest.raises(DatabaseError):
            await writable.query(Query(sql))
        assert await _rows(writable, "SELECT count(*) FROM pets") == [[2]]

    async def test_an_endless_result_is_cut(self, read_only: Database) -> None:
        few = await read_only.query(Query(f"{ENDLESS} SELECT i FROM n", max_rows=3))
        assert few == Rows(["i"], [[1], [2], [3]], cut=True)
        wide = await read_only.query(Query(f"{ENDLESS} SELECT $1 || '' FROM n", ["x" * 300_000]))
        assert wide.cut
        assert MAX_SIZE * 0.9 < sum(len(str(value)) for (value,) in wide.rows) <= MAX_SIZE

    async def test_a_change_is_kept_unless_its_result_is_cut(self, filled: None, writable: Database) -> None:
        assert (await writable.query(Query("DELETE FROM pets RETURNING id", max_rows=1))).cut
        assert await _rows(writable, "SELECT count(*) FROM pets") == [[2]]
        assert not (await writable.query(Query("DELETE FROM pets RETURNING id", max_rows=2))).cut
        assert await _rows(writable, "SELECT count(*) FROM pets") == [[0]]

    async def test_a_timeout_and_a_cancel_stop_the_work(self, filled: None, writable: Database) -> None:
        endless = f"{ENDLESS} UPDATE pets SET id = (SELECT count(*) FROM n)"
        with pytest.raises(DatabaseError, match="time limit"):
            await writable.query(Query(endless, timeout=timedelta(seconds=0.1)))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(writable.query(Query(endless)), 0.1)
        # Either statement would still hold the table, had it gone on.
        await writable.query(Query("DROP TABLE pets", timeout=timedelta(seconds=10)))
