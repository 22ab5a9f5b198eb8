"""The fleet's running totals, which outlast the runs that they count."""

import json
from collections.abc import Mapping

from sqlalchemy import select

from seams.domain.metrics import Series
from seams.ledger.db.transaction import Tx
from seams.ledger.monitoring.tables import tallies


def add_to_counters(tx: Tx, amounts: Mapping[Series, float]) -> None:
    statement = tx.insert(tallies)
    grown = {"total": tallies.c.total + statement.excluded.total}
    # In order, so that two processes never wait for each other's rows.
    rows = [{"series": json.dumps(series), "total": amounts[series]} for series in sorted(amounts)]
    tx(statement.on_conflict_do_update(index_elements=[tallies.c.series], set_=grown), rows)


def totals(tx: Tx) -> dict[Series, float]:
    found = [(json.loads(row.series), row.total) for row in tx(select(tallies))]
    return {Series(measure, tuple(labels), bucket): total for (measure, labels, bucket), total in found}
