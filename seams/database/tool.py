"""The `sql_query` tool."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field

from seams.database.definition import MAX_ROWS, AnyDatabase, Database, Databases, Parameter, Query, Rows, Value
from seams.kernel import Config, Context
from seams.records.durations import Duration
from seams.tools.definition import Tool, ToolCall, ToolError, Tools, Turn

MAX_SQL = 1_000_000
DEFAULT_ROWS = 1000

DESCRIPTION = (
    "Run one SQL statement and get its rows as a Markdown table. Pass values as parameters, written $1, $2 in the SQL. "
    "Each call is a transaction of its own."
)
_ESCAPES = {"\\": "\\\\", "|": "\\|", "\n": "\\n", "\r": "\\r", "\t": "\\t"}

inject = (Tools, Databases, AnyDatabase)


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str = Field(min_length=1, max_length=MAX_SQL)
    parameters: list[Parameter] = Field(default=[], max_length=30_000)
    database: str | None = Field(default=None, description="Its name. Needed only if there are several.")
    max_rows: int = Field(default=DEFAULT_ROWS, ge=1, le=MAX_ROWS)
    timeout: Duration | None = Field(default=None, description="Seconds, up to the database's own limit.")


def table(result: Rows) -> str:
    if not result.columns:
        return "Done." if result.changed is None else f"Done. {_count(result.changed)} changed."
    lines: list[Sequence[Value]] = [result.columns, ["---"] * len(result.columns), *result.rows]
    body = "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)
    if result.cut:
        remedy = "Narrow the query or raise max_rows. If the statement changed data, that was rolled back."
        return f"{body}\n\nCut after {_count(len(result.rows))}: there is more. {remedy}"
    return f"{body}\n\n{_count(len(result.rows))}"


def _count(rows: int) -> str:
    return "1 row" if rows == 1 else f"{rows} rows"


def _cell(value: Value) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if value == "NULL":
        return "'NULL'"
    return re.sub(r"[\\|\x00-\x1f\x7f]", lambda match: _ESCAPES.get(match[0], f"\\x{ord(match[0]):02x}"), str(value))


def _visible(turn: Turn) -> dict[str, Database]:
    databases = turn.ctx.get(Databases)
    return databases.visible(turn.ctx) if databases else {}


async def _run(call: ToolCall, arguments: Arguments) -> str:
    databases = _visible(call.turn)
    name = arguments.database or (next(iter(databases)) if len(databases) == 1 else "")
    if name not in databases:
        raise ToolError(f"Set `database` to one of: {', '.join(databases)}.")
    rows = await databases[name].query(
        Query(arguments.sql, arguments.parameters, arguments.timeout, arguments.max_rows)
    )
    return await asyncio.to_thread(table, rows)


def _fit(turn: Turn) -> Tool | None:
    facts = {name: database.facts for name, database in _visible(turn).items()}
    if not facts:
        return None
    listed = [
        f"- {name} ({each.dialect}, {'read-only' if each.read_only else 'writable'}) {each.description}".rstrip()
        for name, each in facts.items()
    ]
    harmless = all(each.read_only for each in facts.values())
    description = "\n".join([f"{DESCRIPTION} The databases:", *listed])
    return replace(SQL_QUERY, description=description, parallel=harmless, repeatable=harmless, fit=None)


SQL_QUERY = Tool("sql_query", DESCRIPTION, Arguments, _run, fit=_fit)


def apply(ctx: Context, config: Config) -> None:
    ctx[Tools].register(ctx, SQL_QUERY)
