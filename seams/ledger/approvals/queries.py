"""Questions put to a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, insert, select, update

from seams.ledger.approvals.tables import approvals
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import runs
from seams.records.base import Page
from seams.records.sessions import Approval, is_question

_PENDING = approvals.c.state == "pending"


def add(tx: Tx, approval: Approval) -> None:
    times = {"created_at": tx.now, "expires_at": approval.expires_at and approval.expires_at.timestamp()}
    tx(insert(approvals).values({name: value for name, value in approval if name in approvals.c} | times))


def _present(row: Mapping[Any, Any]) -> Approval:
    """An answer is stored as the reason for allowing its question, so the first release can give one too."""
    approval = Approval(**row)
    if is_question(approval.tool, approval.arguments, approval.prompt):
        approval.question, approval.choices = approval.prompt, row["arguments"].get("choices") or []
        if approval.state == "allowed":
            approval.answer, approval.reason = approval.reason, None
    return approval


def resolve(tx: Tx, given: str) -> str:
    return paging.resolve(tx, approvals, "apr", "approval", given)


def get(tx: Tx, id: str) -> Approval:
    return _present(tx(select(approvals).where(approvals.c.id == id)).one()._mapping)


def of_run(tx: Tx, run_id: str, ids: Sequence[str]) -> list[Approval]:
    query = select(approvals).where(approvals.c.run_id == run_id, approvals.c.id.in_(ids))
    return [_present(row._mapping) for row in tx(query)]


def _close(tx: Tx, where: ColumnElement[bool], state: str, by: str | None, reason: str | None) -> None:
    tx(update(approvals).where(where, _PENDING).values(state=state, decided_by=by, reason=reason, decided_at=tx.now))


def close(tx: Tx, id: str, state: str, by: str | None = None, reason: str | None = None) -> None:
    """Only a pending approval changes."""
    _close(tx, approvals.c.id == id, state, by, reason)


def withdraw(tx: Tx, run_id: str) -> None:
    _close(tx, approvals.c.run_id == run_id, "cancelled", None, None)


def pending(tx: Tx, run_id: str | None, session_id: str | None, limit: int, cursor: str | None) -> Page[Approval]:
    """Those of a run or a session include those of its descendants."""
    query = select(approvals).where(_PENDING)
    if run_id or session_id:
        roots = runs.c.id == run_id if run_id else runs.c.session_id == session_id
        tree = select(runs.c.id).where(roots).cte(recursive=True)
        tree = tree.union_all(select(runs.c.id).where(runs.c.parent_id == tree.c.id, runs.c.finished_at.is_(None)))
        query = query.where(approvals.c.run_id.in_(select(tree.c.id)))
    rows, cursor = paging.newest_first(tx, query, approvals.c.created_at, approvals.c.id, limit, cursor)
    return Page[Approval](items=[_present(row) for row in rows], cursor=cursor)
