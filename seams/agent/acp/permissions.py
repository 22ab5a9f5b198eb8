"""An outside agent's requests for permission, as approvals.

One is before a person at a time. A decision is logged as it is passed on, so an open call without one has not been let
through. The agent is only ever allowed or refused once, and never for good.
"""

import json
import time
from collections import deque
from typing import Any, NamedTuple

from seams.agent.acp.process import AgentError, PermissionRequest
from seams.agent.acp.recorder import MAX_OPEN_CALLS, Call, Recorder
from seams.agent.approvals import Held, denial, read_decision, request_approval
from seams.agent.turn import AgentTurn
from seams.ledger import Ledger, approvals
from seams.records.events import ApprovalDecided, ApprovalRequested, ToolFinished
from seams.records.parking import Parking
from seams.records.sessions import Approval
from seams.tools.definition import Ask, Park, ToolCall
from seams.tools.executor import MAX_ARGUMENTS

Grant = tuple[ApprovalRequested, ApprovalDecided]
"""A call that was allowed after its process had ended."""

LOOK_EVERY = 0.25
NOT_REPEATED = "Not run: it was allowed, but the agent did not make this very call again."


class _Pending(NamedTuple):
    request: PermissionRequest
    call: Call
    shown: dict[str, Any] | None
    """As the request came, since a later one may have the same id. None if it is too much."""


class Permissions:
    def __init__(self, turn: AgentTurn, recorder: Recorder, grant: Grant | None, park_after: float) -> None:
        self._turn, self._recorder, self._grant, self._park_after = turn, recorder, grant, park_after
        self._queue = deque[_Pending]()
        self._asked: ApprovalRequested | None = None
        """For the first in the queue."""
        self._asked_at = self._looked_at = 0.0
        self._answers: list[tuple[PermissionRequest, str]] = []
        self.refused = False
        self.reasons: list[str] = []
        """For its denials, which the protocol cannot carry."""
        self.approvals: list[Approval] = []
        """To be committed with the recorder's facts."""
        recorder.expects_repeat = grant is not None

    @property
    def waiting(self) -> bool:
        return bool(self._queue)

    def add(self, request: PermissionRequest) -> None:
        if len(self._queue) >= MAX_OPEN_CALLS:
            request.answer("cancelled")
            raise AgentError(f"has more than {MAX_OPEN_CALLS} requests for permission under way.")
        call = self._recorder.update(request.call, fresh=True)
        call.requests += 1
        shown = call.shown()
        self._queue.append(_Pending(request, call, shown if len(json.dumps(shown)) <= MAX_ARGUMENTS else None))

    async def advance(self) -> Parking | None:
        """Returns how to park, once the wait has grown long."""
        while self._queue:
            request, call, shown = self._queue[0]
            if request.choice.done() or call.finished:
                await self._withdraw()
            elif not self._asked:
                self._ask(request, call, shown)
                if self._asked:
                    break
            elif (now := time.monotonic()) - self._looked_at >= LOOK_EVERY:
                self._looked_at = now
                try:
                    self._decide(await read_decision(self._turn, self._asked))
                except Park as park:
                    lapsed = any(wait.deadline and wait.deadline <= self._turn.now() for wait in park.waits)
                    long = lapsed or now - self._asked_at >= self._park_after
                    return Parking(park.reason, park.waits) if long else None
            else:
                break
        return None

    def send_answers(self) -> None:
        """Only once the facts are committed, so that no call runs that the log does not know of."""
        while self._answers:
            request, kind = self._answers.pop(0)
            request.answer(kind)

    def interrupt(self) -> None:
        """The process is about to end. The approval that is before a person stays there."""
        if self._asked:
            self._recorder.set_aside(self._queue[0].call)
        for request in [each.request for each in self._queue] + [each for each, _ in self._answers]:
            request.answer("cancelled")

    async def close(self) -> None:
        """The agent has answered its prompt."""
        while self._queue:
            await self._withdraw()
        self._let_lapse()

    def _ask(self, request: PermissionRequest, call: Call, shown: dict[str, Any] | None) -> None:
        recorder = self._recorder
        if request.option("allow_once") is None:
            return self._refuse("Denied: the agent offered no way to allow this call alone. It was not run.")
        if shown is None:
            return self._refuse(f"Denied: it is more than {MAX_ARGUMENTS >> 20} MiB to show. It was not run.")
        if self._grant and not call.logged and (self._grant[0].tool, self._grant[0].arguments) == (call.tool, shown):
            (asked, decided), self._grant = self._grant, None
            call.id, call.logged, recorder.expects_repeat = asked.call_id, True, False
            return self._decide(decided)
        self._let_lapse()
        recorder.announce(call)
        prompt, held = f"The agent {self._turn.agent} asks for permission.", Held()
        request_approval(self._turn, Ask(ToolCall(call.id, call.tool, shown, self._turn), prompt), held)
        recorder.facts += held.facts
        self.approvals += held.approvals
        [self._asked] = (fact for fact in held.facts if isinstance(fact, ApprovalRequested))
        self._asked_at = time.monotonic()
        return None

    def _decide(self, decided: ApprovalDecided) -> None:
        self._recorder.facts.append(decided)
        _, call, shown = self._queue[0]
        if not decided.allowed:
            if decided.reason:
                title = (shown or {}).get("title", call.tool)
                self.reasons.append(f"Your call `{title:.500}` was denied, for this reason: {decided.reason}")
            return self._refuse(denial(decided))
        call.denial = None
        self._recorder.start(call)
        return self._answer("allow_once")

    def _refuse(self, why: str) -> None:
        self._queue[0].call.denial, self.refused = why, True
        self._answer("reject_once")

    def _answer(self, kind: str) -> None:
        request, call, _ = self._queue.popleft()
        call.requests -= 1
        self._asked = None
        self._answers.append((request, kind))

    async def _withdraw(self) -> None:
        if self._asked:
            await self._turn.ctx[Ledger].insist(approvals.close, self._asked.approval_id, "cancelled")
        self._answer("cancelled")

    def _let_lapse(self) -> None:
        if self._grant:
            (asked, decided), self._grant = self._grant, None
            result = ToolFinished(call_id=asked.call_id, tool=asked.tool, text=NOT_REPEATED, is_error=True)
            self._recorder.facts += [decided, result]
            self._recorder.expects_repeat = False
