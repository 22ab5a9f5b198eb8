"""Deleting runs, sessions and schedules, each with its rows in every other table."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, bindparam, delete, exists, select

from seams.ledger import schema
from seams.ledger.schema import grants, run_tags, runs, schedules, sessions, spills
from seams.ledger.tables import holds
from seams.ledger.tables import spills as spill_table
from seams.ledger.tables.sessions import grant
from seams.ledger.tx import Tx

_AT_ONCE = 1000
_OF_A_RUN = (schema.attempts, schema.waits, schema.approvals, schema.steps, schema.files, schema.outbox)
_OF_A_SESSION = (schema.events, schema.inbox, schema.passages)
_UNTAG = delete(run_tags).where(*(column == bindparam(f"its_{column.name}") for column in run_tags.columns))
_BY_A_SESSION = exists().where(sessions.c.id == grants.c.family)


def remove_runs(tx: Tx, ids: Sequence[str], *, keep_spills: bool = False) -> None:
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        gone = tx(delete(runs).where(runs.c.id.in_(some)).returning(*runs.c["id", "created_at", "tags"])).all()
        if tags := [{"its_tag": tag, "its_created_at": at, "its_run_id": id} for id, at, all in gone for tag in all]:
            tx(_UNTAG, tags)
        for table in _OF_A_RUN:
            tx(delete(table).where(table.c.run_id.in_(some)))
        holds.release(tx, some)
        if not keep_spills:
            spill_table.remove(tx, spills.c.run_id.in_(some))


def remove_turns(tx: Tx, session_ids: Sequence[str], family: str) -> None:
    """Their spills stay for as long as a fork may read them."""
    theirs = select(runs.c.id).where(runs.c.session_id.in_(session_ids))
    forks = tx(select(grants.c.family).where(grants.c.subject == family, _BY_A_SESSION)).scalars().all()
    for fork in forks:
        grant(tx, fork, tx(select(spills.c.run_id).where(spills.c.run_id.in_(theirs))).scalars().all())
    remove_runs(tx, tx(theirs).scalars().all(), keep_spills=bool(forks))


def remove_sessions(tx: Tx, ids: Sequence[str]) -> None:
    """With all that was said in them and the schedules that their agents made, but not their runs."""
    tx(delete(sessions).where(sessions.c.id.in_(ids)))
    spill_table.remove(
        tx,
        spills.c.run_id.in_(select(grants.c.subject).where(grants.c.family.in_(ids))),
        ~exists().where(runs.c.id == spills.c.run_id),
        ~exists().where(grants.c.subject == spills.c.run_id, _BY_A_SESSION),
    )
    holds.release(tx, ids)
    remove_schedules(tx, schedules.c.owner_id.in_(ids))
    for table in _OF_A_SESSION:
        tx(delete(table).where(table.c.session_id.in_(ids)))


def remove_schedules(tx: Tx, where: ColumnElement[bool]) -> None:
    holds.release(tx, tx(delete(schedules).where(where).returning(schedules.c.id)).scalars().all())
