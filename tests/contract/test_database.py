import pytest
from support.composed import composed
from support.servers import free_port

from seams.database.conformance import DatabaseConformance
from seams.database.definition import DatabaseError, Databases, Query
from seams.tools.conformance import PlainTurn
from seams.tools.definition import ToolError

pytestmark = pytest.mark.anyio

BASE = ["databases", "database-tools"]


def sqlite(folder, id, **config):
    (folder / "data.db").touch()
    return {"id": id, "plugin": "database-sqlite", "config": {"path": "data.db", **config}}


class Provider(DatabaseConformance):
    @pytest.fixture
    async def ctx(self, tmp_path, row):
        async with composed(tmp_path, [row("ro"), row("rw", read_only=False)], BASE) as (ctx, _):
            yield ctx

    @pytest.fixture
    def writable(self, ctx):
        return ctx[Databases].get(ctx, "rw")

    @pytest.fixture
    def read_only(self, ctx):
        return ctx[Databases].get(ctx, "ro")


class TestSqlite(Provider):
    @pytest.fixture
    def row(self, tmp_path):
        return lambda id, **config: sqlite(tmp_path, id, **config)

    @pytest.mark.parametrize("sql", ["ATTACH '{}' AS other", "VACUUM INTO '{}'", "PRAGMA soft_heap_limit = 0"])
    async def test_nothing_beyond_the_file_is_reached(self, read_only, tmp_path, sql):
        with pytest.raises(DatabaseError):
            await read_only.query(Query(sql.format(tmp_path / "other.db")))
        assert not (tmp_path / "other.db").exists()


class TestPostgres(Provider):
    @pytest.fixture
    def row(self, postgres):
        url = postgres.new_database()
        return lambda id, **config: {"id": id, "plugin": "database-postgres", "config": {"url": url, **config}}

    async def test_other_types_come_as_the_servers_text(self, read_only):
        found = await read_only.query(Query("SELECT 'infinity'::date, 1.10, ARRAY[1, 2], '\\x00'::bytea, true"))
        assert found.rows == [["infinity", "1.10", "{1,2}", b"\0", True]]

    async def test_a_statement_cannot_lift_read_only(self, filled, read_only):
        with pytest.raises(DatabaseError):
            await read_only.query(Query("DO $$ BEGIN SET TRANSACTION READ WRITE; DELETE FROM pets; COMMIT; END $$"))
        assert (await read_only.query(Query("SELECT count(*) FROM pets"))).rows == [[2]]


async def test_the_tool_gives_a_table_and_lasts_as_long_as_a_provider(tmp_path):
    rows = [sqlite(tmp_path, "shop", description="Orders."), sqlite(tmp_path, "scratch", read_only=False)]
    async with composed(tmp_path, rows, BASE) as (ctx, _):
        turn, mounted = PlainTurn(ctx=ctx), {each.row.id: each for each in ctx.kernel.mounted}
        assert "- shop (SQLite, read-only) Orders." in turn.offered()["sql_query"].description
        assert not turn.offered()["sql_query"].repeatable
        with pytest.raises(ToolError, match="scratch, shop"):
            await turn.call("sql_query", sql="SELECT 1")
        await mounted["scratch"].unmount()
        assert turn.offered()["sql_query"].repeatable
        text = await turn.call("sql_query", sql="SELECT $1 AS a, NULL AS b, x'ff' AS c", parameters=["x|y\n\0"])
        assert text == "| a | b | c |\n| --- | --- | --- |\n| x\\|y\\n\\x00 | NULL | x'ff' |\n\n1 row"
        await mounted["shop"].unmount()
        assert (turn.offered(), mounted["database-tools"].missing) == ({}, ["database"])


async def test_a_database_that_cannot_be_reached_fails_alone_with_the_remedy(tmp_path):
    rows = [
        {
            "id": "far",
            "plugin": "database-postgres",
            "config": {"url": f"postgresql://a:s3cret@127.0.0.1:{free_port()}"},
        },
        {"id": "gone", "plugin": "database-sqlite", "config": {"path": "gone.db"}},
        sqlite(tmp_path, "fine"),
    ]
    async with composed(tmp_path, rows, BASE) as (_, facts):
        assert "Check the url" in facts["far"].reason
        assert "s3cret" not in facts["far"].model_dump_json()
        assert "Check the path" in facts["gone"].reason
        assert facts["database-tools"].status == "active"
