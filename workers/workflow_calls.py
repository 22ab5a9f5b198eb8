"""Answering the calls of a workflow's process."""

import json
import time
from dataclasses import dataclass
from typing import Any

from seams.broker.listener import Bell
from seams.errors import InvalidInput, SeamsError
from seams.ledger import Fenced, functions
from seams.ledger.functions import Outcome, Pending
from seams.ledger.runs import RunRow
from seams.records.functions import INLINE_VALUE_BYTES
from seams.records.python_workflows import Call, PythonWorkflow
from seams.records.webhooks import refusal
from seams.runtime.host import Host

from .activity import Workplace
from .function_host import FunctionHost

LINGER = 1.0
"""For how many seconds a workflow that waits keeps its process."""
LINGER_PER_CALL = 0.002
"""A long one keeps it for longer, so that replays stay a small share of its cost."""
LONGEST_LINGER = 60.0
LOOK_AGAIN = 0.25


@dataclass(frozen=True)
class Waiting:
    call: Call
    since: float
    deadline: float | None


class WorkflowCalls:
    def __init__(self, place: Workplace, run: RunRow, spec: PythonWorkflow, host: FunctionHost, bell: Bell) -> None:
        self._place, self._ledger, self._run, self._spec = place, place.ledger, run, spec
        self._host, self._bell = host, bell
        self.position = 0
        self.advanced = False
        self.waiting: Waiting | None = None

    async def answer(self, message: Any) -> Outcome | None:
        """None if the workflow is to be suspended, for `waiting`."""
        call = None
        try:
            call = Call.parse(message)
            self.position = call.position
            outcome = await self._outcome(call)
        except Fenced:
            raise
        except SeamsError as error:
            self.waiting, outcome = None, {"refused": str(error), "type": type(error).__name__}
            if not call:
                raise
            if call.verb not in ("wait", "read", "recall"):  # a replay must be refused too
                await self._ledger.insist(functions.record, self._run, call, outcome)
        self.advanced |= call.verb not in ("wait", "read", "recall")
        return outcome

    async def _outcome(self, call: Call) -> Outcome | None:
        ledger, run = self._ledger, self._run
        match call.verb:
            case "step":
                stored = call.body
                if "value" in stored and (locator := await self._spilled(stored["value"])):
                    stored = {"locator": locator, "class": stored.get("class")}
                await ledger.insist(functions.record, run, call, stored)
                return {}
            case "recall":
                return await ledger.insist(functions.recall, run, call)
            case "read":
                return {"text": await self._host.read(str(call.body.get("locator")))}
            case "cancel":
                return await ledger.insist(functions.cancel, run, call)
            case "approve":
                return await ledger.insist(functions.start, run, call, None)
            case "run" | "ask" | "call" | "workflow":
                return await self._start(call)
            case "wait" | "first" | "sleep" | "receive":
                return await self._wait(call)

    async def _spilled(self, value: Any) -> str | None:
        return await self._host.store(self._run, value) if len(json.dumps(value)) > INLINE_VALUE_BYTES else None

    async def _start(self, call: Call) -> Outcome:
        request = functions.request_of(self._spec, call)
        for url in _webhooks(call.body):
            if refused := refusal(url, self._place.root[Host].settings.webhook_hosts):
                raise InvalidInput(f"webhook: {refused}")
        if (function := getattr(request, "function", None)) and (locator := await self._spilled(function.arguments)):
            function.arguments, function.arguments_locator = {}, locator
        return await self._ledger.insist(functions.start, self._run, call, request)

    async def _wait(self, call: Call) -> Outcome | None:
        ledger, began = self._ledger, time.monotonic()
        # It holds its limits while it has a process, and a child may be waiting for one of them.
        linger = 0 if self._spec.limits else min(LINGER + LINGER_PER_CALL * call.position, LONGEST_LINGER)
        while True:
            if call.verb == "wait":
                outcome = await ledger.consult(functions.ending, call)
            else:
                outcome = await ledger.insist(functions.attend, self._run, call)
            if not isinstance(outcome, Pending):
                self.waiting = None
                return outcome
            self.waiting = Waiting(call, began, outcome.deadline)
            left = began + linger - time.monotonic()
            due_in = LONGEST_LINGER if outcome.deadline is None else outcome.deadline - ledger.now()
            if left <= 0 or (call.verb == "sleep" and due_in > left):
                return None
            await self._bell.wait(max(0.001, min(LOOK_AGAIN, left, due_in)))


def _webhooks(body: dict[str, Any]) -> list[str]:
    """The URLs that a child would report to, also from within a mapping of steps."""
    target = body.get("target", {})
    holders = [body, target, target.get("defaults"), *dict(target.get("steps") or {}).values()]
    hooks = [each["webhook"] for each in holders if isinstance(each, dict) and each.get("webhook")]
    return [str(each.get("url") if isinstance(each, dict) else each) for each in hooks]
