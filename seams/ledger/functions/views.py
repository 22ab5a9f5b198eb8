"""The calls of a Python workflow, as the API shows them."""

import json
from typing import Any

from seams.ledger import runs
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import queries
from seams.records.base import Page
from seams.records.python_workflows import MAX_CALLS, RecordedCall
from seams.records.runs import Run, State

MAX_SHOWN = 500
"""Characters of a value or an error."""


def calls_page(tx: Tx, given: str, limit: int, cursor: str | None) -> Page[RecordedCall]:
    """The latest first. A run that is no Python workflow has none."""
    workflow = runs.get(tx, given)
    rows = queries.calls_before(tx, workflow.id, paging.number_in(cursor, 8) if cursor else MAX_CALLS, limit + 1)
    children = {run.id: run for run in runs.listed(tx, [row.child_id for row in rows[:limit] if row.child_id])}
    items = [_present(row, children.get(row.child_id), workflow.state.final) for row in rows[:limit]]
    return Page[RecordedCall](items=items, cursor=str(items[-1].number) if rows[limit:] else None)


def _present(row: queries.Found, child: Run | None, over: bool) -> RecordedCall:
    outcome = row.outcome or {}
    fields: dict[str, Any] = {name: getattr(row, name) for name in ("number", "label", "line", "deadline")}
    fields |= {"run_id": row.child_id, "kept": bool(outcome.get("kept")), "state": State.SUCCEEDED}
    value, error = outcome.get("value"), outcome.get("refused")
    if child:
        fields |= child.model_dump(include={"state", "reason", "exit_code", "created_at", "finished_at"})
        value, error = child.output, child.error
    elif raised := outcome.get("raised"):
        error = f"{raised['types'][0][1]}: {', '.join(map(str, raised['args']))}"
    elif not outcome:
        fields["state"] = State.CANCELLED if over else State.WAITING
    elif outcome.get("timed_out") and not row.label.startswith("sleep("):
        error = "Its timeout passed."
    if error and not child:
        fields["state"] = State.FAILED
    shown = None if value is None else json.dumps(value, ensure_ascii=False)[:MAX_SHOWN]
    return RecordedCall(**fields, value=shown, error=error and error[:MAX_SHOWN])
