"""Deleting runs, sessions and schedules, each with its rows in every other feature."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Table, bindparam, delete, exists, func, select

from seams.errors import Conflict
from seams.ledger import artifacts, runs, sessions
from seams.ledger.approvals.tables import approvals
from seams.ledger.artifacts.tables import files, spills
from seams.ledger.db.transaction import Tx
from seams.ledger.functions.tables import calls, signals
from seams.ledger.runs.tables import attempts, grants, run_tags
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.schedules.tables import pauses, schedules
from seams.ledger.sessions.tables import events, inbox, passages
from seams.ledger.sessions.tables import sessions as sessions_table
from seams.ledger.waits.tables import waits
from seams.ledger.webhooks.tables import outbox
from seams.ledger.workflows.tables import steps

_AT_ONCE = 1000
_OF_A_RUN = (attempts, calls, signals, waits, approvals, steps, files, outbox)
_OF_A_SESSION = (events, inbox, passages)
_UNTAG = delete(run_tags).where(*(column == bindparam(f"its_{column.name}") for column in run_tags.columns))
_BY_A_SESSION = exists().where(sessions_table.c.id == grants.c.family)


def remove_runs(tx: Tx, ids: Sequence[str], *, keep_spills: bool = False) -> None:
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        gone = tx(
            delete(runs_table).where(runs_table.c.id.in_(some)).returning(*runs_table.c["id", "created_at", "tags"])
        ).all()
        if tags := [{"its_tag": tag, "its_created_at": at, "its_run_id": id} for id, at, all in gone for tag in all]:
            tx(_UNTAG, tags)
        for table in _OF_A_RUN:
            tx(delete(table).where(table.c.run_id.in_(some)))
        runs.unpin(tx, some)
        if not keep_spills:
            artifacts.remove_spills(tx, spills.c.run_id.in_(some))


LEFT_BEHIND = (calls, signals)
"""The first release deletes a run without its rows in these."""


def forget_left_behind(tx: Tx, table: Table, after: str, count: int = 50) -> str:
    """Looks at the rows of some runs. Returns where to go on, or nothing at the end."""
    for _ in range(count):
        if not (after := tx(select(func.min(table.c.run_id)).where(table.c.run_id > after)).scalar() or ""):
            break
        if not runs.find(tx, after):
            tx(delete(table).where(table.c.run_id == after))
    return after


def remove_turns(tx: Tx, session_ids: Sequence[str], family: str) -> None:
    """Their spills stay for as long as a fork may read them."""
    theirs = select(runs_table.c.id).where(runs_table.c.session_id.in_(session_ids))
    forks = tx(select(grants.c.family).where(grants.c.subject == family, _BY_A_SESSION)).scalars().all()
    for fork in forks:
        sessions.grant(tx, fork, tx(select(spills.c.run_id).where(spills.c.run_id.in_(theirs))).scalars().all())
    remove_runs(tx, tx(theirs).scalars().all(), keep_spills=bool(forks))


def remove_sessions(tx: Tx, ids: Sequence[str]) -> None:
    """With all that was said in them and the schedules that their agents made, but not their runs."""
    tx(delete(sessions_table).where(sessions_table.c.id.in_(ids)))
    artifacts.remove_spills(
        tx,
        spills.c.run_id.in_(select(grants.c.subject).where(grants.c.family.in_(ids))),
        ~exists().where(runs_table.c.id == spills.c.run_id),
        ~exists().where(grants.c.subject == spills.c.run_id, _BY_A_SESSION),
    )
    runs.unpin(tx, ids)
    remove_schedules(tx, schedules.c.owner_id.in_(ids))
    for table in _OF_A_SESSION:
        tx(delete(table).where(table.c.session_id.in_(ids)))


def remove_schedules(tx: Tx, where: ColumnElement[bool]) -> None:
    runs.unpin(tx, ids := tx(delete(schedules).where(where).returning(schedules.c.id)).scalars().all())
    tx(delete(pauses).where(pauses.c.schedule_id.in_(ids)))


def remove_session(tx: Tx, given: str) -> None:
    """With its subagents' sessions, their turns, and the schedules that their agents made."""
    session = sessions.lock(tx, sessions.resolve(tx, given))
    doomed = [session.id]
    for each in sessions.family_of(tx, session.family):
        if each.parent_id in doomed:
            doomed.append(each.id)
    if busy := sessions.open_runs(tx, doomed):
        raise Conflict(f"The session still has work under way. Wait for it, or: seams cancel {' '.join(busy)}")
    remove_turns(tx, doomed, session.family)
    remove_sessions(tx, doomed)
