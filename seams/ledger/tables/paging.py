"""Finding a row by a prefix of its id, and paging through rows newest first."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, Table, select, true, tuple_

from seams.errors import InvalidInput, NotFound
from seams.ledger.tx import Tx

Query = Select[*tuple[Any, ...]]
Found = tuple[Sequence[Row[*tuple[Any, ...]]], str | None]
_BAD_CURSOR = "That cursor is not one that a page gave. Leave it out to start from the top."


def resolve(tx: Tx, table: Table, kind: str, noun: str, given: str) -> str:
    """The one id that begins with `given`, which may leave out the `kind_` part."""
    prefix = given.strip().lower().removeprefix(f"{kind}_")
    found: Sequence[str] = []
    if prefix.isascii() and prefix.isalnum():
        start = f"{kind}_{prefix}"
        found = tx(select(table.c.id).where(table.c.id >= start, table.c.id < f"{start}~").limit(2)).scalars().all()
    if len(found) > 1:
        raise InvalidInput(f"More than one {noun} begins with {given!r}. Give more of its id.")
    if not found:
        raise NotFound(f"There is no {noun} {given!r:.80}. Give its id, {kind}_..., or the start of that.")
    return found[0]


def number_in(cursor: str | None, digits: int) -> int:
    """Of a listing whose cursor is a row's number. 0 without one."""
    if cursor and not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= digits):
        raise InvalidInput(_BAD_CURSOR)
    return int(cursor or 0)


def _after(query: Query, time: ColumnElement[Any], id: ColumnElement[Any], cursor: str | None) -> Query:
    if cursor:
        moment, _, last = cursor.partition("~")
        try:
            position = float.fromhex(moment.replace("_", "+"))
        except (ValueError, OverflowError):
            position = None
        if position is None or not last.isidentifier():
            raise InvalidInput(_BAD_CURSOR)
        query = query.where(tuple_(time, id) < tuple_(position, last))
    return query.order_by(time.desc(), id.desc())


def _cursor_at(time: float, id: str) -> str:
    return f"{time.hex().replace('+', '_')}~{id}"


def newest_first(
    tx: Tx,
    query: Query,
    time: ColumnElement[Any],
    id: ColumnElement[Any],
    limit: int,
    cursor: str | None,
    either: Sequence[ColumnElement[bool]] = (true(),),
) -> Found:
    """The rows meet one of `either`. Each is asked for apart, since no index keeps the order across an OR."""
    query = _after(query, time, id, cursor).limit(limit + 1)
    rows = [row for condition in either for row in tx(query.where(condition))]
    rows.sort(key=lambda row: (row.created_at, row.id), reverse=True)
    return rows[:limit], _cursor_at(rows[limit - 1].created_at, rows[limit - 1].id) if len(rows) > limit else None


def horizon(
    tx: Tx, query: Query, time: ColumnElement[Any], id: ColumnElement[Any], cursor: str | None, rows: int
) -> tuple[ColumnElement[bool], str | None]:
    """A condition that keeps a search to the next so many rows, and the cursor from which it would then go on."""
    last = tx(_after(query.with_only_columns(time, id), time, id, cursor).offset(rows - 1).limit(1)).first()
    return (tuple_(time, id) >= tuple_(*last), _cursor_at(*last)) if last else (true(), None)
