"""A pin keeps a run or a session from expiring, while an open run, a schedule, a kept workflow or a session names it.

These are rows of `grants`, whose `family` is the holder. A session's are the ones that let it read.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import delete

from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import grants

_ID = re.compile(r"(?:run|ses)_[a-z2-7]{16}")
_NAMING = frozenset({"after", "function", "fetch", "start_from", "attach", "workspace", "session_id"})
_NESTING = frozenset({"job", "turn", "workflow", "defaults"})


def _named(options: Mapping[str, Any]) -> Iterator[str]:
    for field in options.keys() & _NAMING:
        yield from _ID.findall(str(options[field]))
    steps = options.get("steps") or {}
    for nested in (*(options[field] for field in options.keys() & _NESTING), *steps.values()):
        if isinstance(nested, dict):
            yield from _named(nested)


def workflow_as_holder(name: str) -> str:
    """A kept workflow as a holder. It has no id, and its name could be spelled like one."""
    return f"workflow:{name}"


def pin(tx: Tx, holder: str, options: Mapping[str, Any], but: str | None = None) -> None:
    """Pin all that the stored options of a run, a schedule or a workflow name."""
    if rows := [{"family": holder, "subject": subject} for subject in sorted(set(_named(options)) - {but})]:
        tx(tx.insert(grants).on_conflict_do_nothing(), rows)


def unpin(tx: Tx, holders: Sequence[str]) -> None:
    tx(delete(grants).where(grants.c.family.in_(holders)))


def repin(tx: Tx, holder: str, options: Mapping[str, Any]) -> None:
    unpin(tx, [holder])
    pin(tx, holder, options)
