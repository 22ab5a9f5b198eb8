"""Finding a row by a prefix of its id, and paging through rows newest first."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, Table, select, tuple_

from seams.errors import InvalidInput, NotFound
from seams.ledger.tx import Tx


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
        raise NotFound(f"There is no {noun} {given!r:.80}.")
    return found[0]


def newest_first(
    tx: Tx,
    query: Select[*tuple[Any, ...]],
    time: ColumnElement[Any],
    id: ColumnElement[Any],
    limit: int,
    cursor: str | None,
) -> tuple[Sequence[Row[*tuple[Any, ...]]], str | None]:
    if cursor:
        moment, _, last = cursor.partition("~")
        try:
            position = float.fromhex(moment.replace("_", "+"))
        except (ValueError, OverflowError):
            position = None
        if position is None or not last.isidentifier():
            raise InvalidInput("That cursor is not one that a page gave. Leave it out to start from the top.")
        query = query.where(tuple_(time, id) < tuple_(position, last))
    rows = tx(query.order_by(time.desc(), id.desc()).limit(limit + 1)).all()
    if len(rows) <= limit:
        return rows, None
    end = rows[limit - 1]
    return rows[:limit], f"{end.created_at.hex().replace('+', '_')}~{end.id}"
