"""Who may run something else with a run's variables, and so could have their values printed."""

from collections.abc import Mapping
from typing import Any

from seams.domain.merge_patch import surviving_variables
from seams.errors import Forbidden, some_of
from seams.ledger.db.idempotency_keys import Origin
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import queries
from seams.ledger.runs.row import RunRow


def check_variables(tx: Tx, old: RunRow, changes: Mapping[str, Any], origin: Origin) -> None:
    """Refuse to keep those that someone else gave. A retry has the variables of its original, whoever asked for it."""
    if origin.admin:
        return
    values = {name: old.spec["env"][name] for name in surviving_variables(old.spec, changes)}
    run: RunRow | None = old
    while run and (
        values := {name: each for name, each in values.items() if run.spec.get("env", {}).get(name) == each}
    ):
        # Whoever starts a workflow need not be the one who wrote its variables.
        if run.submitted_by != origin.by or run.parent_id or run.memo.from_kept:
            raise not_theirs(old.id, sorted(values), origin)
        run = queries.find(tx, run.retry_of) if run.retry_of else None


def not_theirs(id: str, names: list[str], origin: Origin) -> Forbidden:
    return Forbidden(
        f"env: {id} has variables that {origin.by} did not give: {some_of(names)}. Only whoever gave them, or an "
        "admin, can keep them through a change. Give each a value, or remove it."
    )
