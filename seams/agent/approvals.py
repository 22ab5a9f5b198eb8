"""Asking a person about a call, and learning what they decided, for every driver."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from seams.agent.turn import AgentTurn
from seams.ledger import Ledger, approvals
from seams.records.base import storable
from seams.records.events import ApprovalDecided, ApprovalRequested, Fact
from seams.records.ids import ApprovalId, new_id
from seams.records.parking import Parking
from seams.records.runs import Reason
from seams.records.sessions import Approval, is_question
from seams.records.waits import Wait, WaitKind
from seams.tools.definition import Ask, Park, ToolError

_EXPIRY = "expiry"


@dataclass
class Held:
    """The calls that cannot go on yet, and what is committed when the turn parks for them."""

    parks: dict[str, Park] = field(default_factory=dict)
    facts: list[Fact] = field(default_factory=list)
    approvals: list[Approval] = field(default_factory=list)

    def parking(self) -> Parking:
        reasons = [park.reason for park in self.parks.values()]
        if None in reasons:
            return Parking(facts=self.facts, approvals=self.approvals)
        until = [wait for park in self.parks.values() for wait in park.waits]
        return Parking(Reason.APPROVAL if Reason.APPROVAL in reasons else reasons[0], until, self.facts, self.approvals)


def request_approval(turn: AgentTurn, ask: Ask, held: Held) -> Park:
    """Adds the approval and its event to `held`, and returns the wait for it."""
    call, prompt = ask.call, storable(ask.prompt)
    now, id = datetime.fromtimestamp(turn.now(), UTC), ApprovalId(new_id("apr"))
    approval = Approval(
        id=id,
        run_id=turn.run_id,
        session_id=turn.session_id,
        prompt=prompt,
        tool=call.name,
        arguments=call.arguments,
        state="pending",
        created_at=now,
        expires_at=now + turn.preset.config.approval_timeout,
    )
    held.approvals.append(approval)
    held.facts.append(
        ApprovalRequested(approval_id=id, call_id=call.id, tool=call.name, arguments=call.arguments, prompt=prompt)
    )
    return _waiting_for(approval)


async def read_decision(turn: AgentTurn, asked: ApprovalRequested) -> ApprovalDecided:
    """The event that is yet to be committed. Raises `Park` while nobody has decided."""
    approval = await turn.ctx[Ledger].consult(approvals.get, asked.approval_id)
    if approval.state == "pending":
        raise _waiting_for(approval)
    reason = "nobody answered in time" if approval.state == "expired" else approval.reason
    by, allowed = approval.decided_by or _EXPIRY, approval.state == "allowed"
    return ApprovalDecided(
        approval_id=approval.id, call_id=asked.call_id, allowed=allowed, by=by, reason=reason, answer=approval.answer
    )


async def require_allowed(
    turn: AgentTurn, asked: ApprovalRequested, decided: ApprovalDecided | None, facts: list[Fact]
) -> ApprovalDecided:
    """Raises `Park` while nobody has decided, and `ToolError` for a denial. A new decision is added to `facts`."""
    if not decided:
        facts.append(decided := await read_decision(turn, asked))
    if decided.allowed:
        return decided
    if is_question(asked.tool, asked.arguments, asked.prompt):
        why = decided.reason if decided.by == _EXPIRY else f"the person declined. {decided.reason or ''}".strip()
        raise ToolError(f"No answer: {why}\nGo on without one, or say what you need.")
    raise ToolError(denial(decided))


def denial(decided: ApprovalDecided) -> str:
    return f"Denied: {decided.reason or 'a person did not allow this call'}. It was not run."


def _waiting_for(approval: Approval) -> Park:
    return Park(
        Reason.APPROVAL,
        Wait(WaitKind.APPROVAL, approval.id, approval.expires_at.timestamp() if approval.expires_at else None),
    )
