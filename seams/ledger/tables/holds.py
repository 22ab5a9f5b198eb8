"""What keeps a run or a session from expiring: being named by an open run, a schedule, a kept workflow or a session.

These are rows of `grants`, whose `family` is the holder. A session's are the ones that let it read.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, delete, exists

from seams.ledger.schema import grants, runs, schedules
from seams.ledger.tx import Tx

_ID = re.compile(r"(?:run|ses)_[a-z2-7]{16}")
_NAMING = frozenset({"after", "fetch", "attach", "workspace", "session_id"})
_NESTING = frozenset({"job", "turn", "workflow", "defaults"})


def _named(options: Mapping[str, Any]) -> Iterator[str]:
    for field in options.keys() & _NAMING:
        yield from _ID.findall(str(options[field]))
    steps = options.get("steps") or {}
    for nested in (*(options[field] for field in options.keys() & _NESTING), *steps.values()):
        if isinstance(nested, dict):
            yield from _named(nested)


def of_workflow(name: str) -> str:
    """A kept workflow as a holder. It has no id, and its name could be spelled like one."""
    return f"workflow:{name}"


def add(tx: Tx, holder: str, options: Mapping[str, Any], but: str | None = None) -> None:
    """Hold all that the stored options of a run, a schedule or a workflow name."""
    if rows := [{"family": holder, "subject": subject} for subject in sorted(set(_named(options)) - {but})]:
        tx(tx.insert(grants).on_conflict_do_nothing(), rows)


def release(tx: Tx, holders: Sequence[str]) -> None:
    tx(delete(grants).where(grants.c.family.in_(holders)))


def replace(tx: Tx, holder: str, options: Mapping[str, Any]) -> None:
    release(tx, [holder])
    add(tx, holder, options)


def on(subject: ColumnElement[Any]) -> ColumnElement[bool]:
    """A run or a schedule that has ended holds nothing, or each link of a chain would keep the one before it."""
    run, schedule = runs.alias(), schedules.alias()
    return exists().where(
        grants.c.subject == subject,
        ~exists().where(run.c.id == grants.c.family, run.c.finished_at.is_not(None)),
        ~exists().where(schedule.c.id == grants.c.family, schedule.c.next_at.is_(None), ~schedule.c.paused),
    )
