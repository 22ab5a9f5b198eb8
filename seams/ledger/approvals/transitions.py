"""Asking a person, and their answer."""

from seams.errors import Conflict, InvalidInput, NotFound
from seams.ledger import runs, waits, webhooks
from seams.ledger.approvals import queries
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.records.ids import RunId
from seams.records.notices import Channel
from seams.records.sessions import Approval, Decision
from seams.records.waits import WaitKind


def request(tx: Tx, approval: Approval) -> None:
    """It is posted to the webhooks of the run that asks and of its ancestors, once for each URL."""
    queries.add(tx, approval)
    told, run_id = set(), approval.run_id
    while run := runs.find(tx, run_id):
        webhook = run.options.webhook
        if webhook and webhook["url"] not in told and webhooks.post(tx, run.id, webhook, "approval", approval.id):
            told.add(webhook["url"])
        run_id = run.parent_id or RunId("")


def find(tx: Tx, given: str) -> Approval:
    """By its id, or by that of a run which waits for exactly one."""
    try:
        return queries.get(tx, queries.resolve(tx, given))
    except NotFound:
        try:
            run_id = runs.resolve(tx, given)
        except NotFound:
            raise NotFound(f"There is no approval or run {given!r:.80}. `seams approvals` lists them.") from None
    page = queries.pending(tx, run_id, None, 10, None)
    if len(pending := page.items) > 1 or page.cursor:
        ids = ", ".join(each.id for each in pending) + (", or another of `seams approvals`" if page.cursor else "")
        raise InvalidInput(f"{run_id} waits for several approvals. Name one: {ids}")
    if not pending:
        raise Conflict(f"{run_id} waits for no approval.")
    return pending[0]


def _said(approval: Approval, decision: Decision) -> str | None:
    """The reason, or the answer. A client that knows no `answer` gives that as its reason."""
    if decision.answer is not None and not approval.question:  # or the answer "no" would allow a command
        raise InvalidInput(f"{approval.id} is not a question. Decide it with `seams approve` or `seams deny`.")
    said = decision.answer or decision.reason
    if approval.question and decision.decision == "allow" and not (said or "").strip():
        raise InvalidInput(f"{approval.id} is a question, and needs an answer: `seams answer {approval.id} TEXT`.")
    return said


def decide(tx: Tx, given: str, decision: Decision, origin: Origin) -> Approval:
    """Giving the same answer again changes nothing. Under one key it cannot reach the run's next approval either."""
    found = queries.get(tx, once(tx, origin, "apr", lambda _: find(tx, given).id))
    runs.lock(tx, found.run_id)
    state = "allowed" if decision.decision == "allow" else "denied"
    said = _said(found, decision)
    if not found.expires_at or found.expires_at.timestamp() > tx.now:
        queries.close(tx, found.id, state, origin.by, said)
    approval = queries.get(tx, found.id)
    if approval.state != state or approval.answer not in (None, said):
        how = f"was {'answered' if approval.answer else approval.state} by {approval.decided_by}"
        noun = "question" if approval.question else "approval"
        raise Conflict(f"The {noun} {approval.id} {how if approval.decided_by else 'has lapsed'}.")
    waits.wake(tx, approval.id, WaitKind.APPROVAL)
    tx.tell(Channel.RUN, approval.run_id)
    return approval
