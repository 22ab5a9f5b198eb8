"""Finding a row by a prefix of its id, and paging through rows, so many and so many bytes at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, Table, case, func, literal_column, or_, select, true, tuple_

from seams.errors import InvalidInput, NotFound
from seams.ledger.db.columns import Document
from seams.ledger.db.transaction import Tx
from seams.records.base import Page

MAX_PAGE_BYTES = 4 << 20
"""Of the documents in a page's rows, as they are stored. Every other column is short."""
_SMALL = 16_000

T = TypeVar("T")
Query = Select[*tuple[Any, ...]]
Fields = dict[str, Any]
Found = tuple[list[Fields], str | None]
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


@lru_cache(maxsize=32)
def _lightened(postgres: bool, *selected: ColumnElement[Any]) -> list[ColumnElement[Any]]:
    length = func.octet_length if postgres else func.length  # the first needs no look at the text
    columns: list[ColumnElement[Any]] = []
    weight: ColumnElement[Any] = literal_column("0")
    for column in selected:
        if isinstance(column.type, Document):
            weight += func.coalesce(length(column), 0)
            column = case((length(column) < _SMALL, column)).label(column.key)
        columns.append(column)
    return [*columns, weight.label("weight")]


def _weighed(tx: Tx, query: Query) -> Query:
    """With each row's `weight`, and with its large documents left out."""
    return query.with_only_columns(*_lightened(tx.postgres, *query.selected_columns))


def _fitting(rows: Iterable[Fields], limit: int, room: int | None = None) -> tuple[list[Fields], list[Fields]]:
    """The first row with those that fit a page beside it; and the next, if there is one. It reads no further."""
    kept: list[Fields] = []
    weight = 0
    for row in rows:
        weight += row["weight"]
        if len(kept) == limit or (kept and weight > (room or MAX_PAGE_BYTES)):
            return kept, [row]
        kept.append(row)
    return kept, []


def _outline(tx: Tx, query: Query, limit: int, room: int | None = None) -> tuple[list[Fields], list[Fields]]:
    with tx(query.limit(limit + 1)) as result:
        names = list(result.keys())
        return _fitting((dict(zip(names, row, strict=True)) for row in result), limit, room)


def _whole(tx: Tx, query: Query, key: str, rows: list[Fields]) -> list[Fields]:
    """The large rows are read again, whole. One that has meanwhile ceased to match the query is left out."""
    large = {row[key] for row in rows if row.pop("weight") >= _SMALL}
    again = tx(query.where(query.selected_columns[key].in_(large))).mappings() if large else ()
    found = {row[key]: row for row in rows if row[key] not in large} | {row[key]: dict(row) for row in again}
    return [found[row[key]] for row in rows if row[key] in found]


def ascending(tx: Tx, query: Query, key: str, limit: int, room: int | None = None) -> Found:
    """By a column that is unique among the query's rows. The cursor is its value in the last of them."""
    rows, more = _outline(tx, _weighed(tx, query).order_by(query.selected_columns[key]), limit, room)
    cursor = str(rows[-1][key]) if more else None
    return _whole(tx, query, key, rows), cursor


def newest_after(query: Query, time: ColumnElement[Any], id: ColumnElement[Any], cursor: str | None) -> Query:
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
    weighed, age = newest_after(_weighed(tx, query), time, id, cursor), itemgetter(str(time.key), "id")
    found = [row for condition in either for row in chain(*_outline(tx, weighed.where(condition), limit))]
    rows, more = _fitting(sorted(found, key=age, reverse=True), limit)
    if not rows:
        return [], None
    # The span of time keeps it cheap by whichever index the database then goes.
    span = query.where(or_(*either), time.between(age(rows[-1])[0], age(rows[0])[0]))
    return _whole(tx, span, "id", rows), _cursor_at(*age(rows[-1])) if more else None


def gather(tx: Tx, page: Callable[[Tx, int, str | None], Page[T]], count: int) -> list[T]:
    """Up to `count` items, from as many pages as that takes."""
    found = page(tx, count, None)
    items = found.items
    while found.cursor and len(items) < count:
        items += (found := page(tx, count - len(items), found.cursor)).items
    return items


def horizon(
    tx: Tx, query: Query, time: ColumnElement[Any], id: ColumnElement[Any], cursor: str | None, rows: int
) -> tuple[ColumnElement[bool], str | None]:
    """A condition that keeps a search to the next so many rows, and the cursor from which it would then go on."""
    last = tx(newest_after(query.with_only_columns(time, id), time, id, cursor).offset(rows - 1).limit(1)).first()
    return (tuple_(time, id) >= tuple_(*last), _cursor_at(*last)) if last else (true(), None)
