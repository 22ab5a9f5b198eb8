"""The files that a workflow's runs have kept, as one list."""

from sqlalchemy import exists, select, true, tuple_

from seams.ledger import artifacts, runs
from seams.ledger.artifacts.tables import files
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.workflows.queries import SET_ASIDE
from seams.records.base import Page
from seams.records.workflows import StepFile

MAX_RUNS = 100
"""That one page looks at."""


def step_files(tx: Tx, given: str, limit: int, cursor: str | None) -> Page[StepFile]:
    """In the order of the runs. The cursor is the run to go on with, and the position among its files."""
    child, (start, _, position) = runs_table.c, (cursor or "").partition("~")
    first = runs.get(tx, start) if start else None
    query = select(runs_table).where(
        child.parent_id == runs.resolve(tx, given),
        exists().where(files.c.run_id == child.id) | child.retry_of.is_not(None),  # a copy's are with its maker
        child.name.is_(None) | ~child.name.endswith(SET_ASIDE),
        tuple_(child.created_at, child.id) >= tuple_(first.created_at, first.id) if first else true(),
    )
    items: list[StepFile] = []
    for number, row in enumerate(tx(query.order_by(child.created_at, child.id).limit(MAX_RUNS + 1)).all()):
        run = RunRow.of(row)
        if number == MAX_RUNS or len(items) == limit:
            return Page[StepFile](items=items, cursor=run.id)
        at = 0 if number else paging.number_in(position, 8)
        kept = artifacts.page_of_files(tx, run.maker_id, limit - len(items), at)
        items += [StepFile(**dict(each), run_id=run.id, step=run.name, item=run.memo.item) for each in kept.items]
        if kept.cursor:
            return Page[StepFile](items=items, cursor=f"{run.id}~{kept.cursor}")
    return Page[StepFile](items=items)
