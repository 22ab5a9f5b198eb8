"""Taking the calls of one answer to their results, whether they are fresh or found half done in the log."""

import asyncio
from dataclasses import replace
from itertools import takewhile

from seams.agent.approvals import Held, request_approval, require_allowed
from seams.agent.images import store_images
from seams.agent.journal import Journal
from seams.agent.rights import matches
from seams.agent.turn import AgentTurn
from seams.domain.history import OpenCall, calls_in
from seams.records.base import storable
from seams.records.events import (
    Fact,
    ModelAnswered,
    ToolFinished,
    ToolParked,
    ToolStarted,
)
from seams.records.ids import new_id
from seams.records.waits import WaitKind
from seams.runtime.fault_points import fault_point
from seams.runtime.supervision import shielded
from seams.tools import executor
from seams.tools.definition import Ask, Deny, Park, Tool, ToolCall, ToolError, ToolResult, asks_if_unconfined

MAX_AT_ONCE = 32
REFUSE_AFTER = 3
"""The same call, failing this many times in a row, is not run again."""
STOP_WITHIN = 6.0

UNKNOWN = (
    "Outcome unknown: the worker was lost while this call ran. It may have had all, some or none of its effect. "
    "Check before you do it again."
)
CUT = "Your answer broke off at the length limit, so none of its calls was run. Send less at once."
REFUSED = "Not run: your answer was refused by the model's provider, or was stopped for a reason that is not known."


class Calls:
    def __init__(self, turn: AgentTurn, journal: Journal) -> None:
        self._turn, self._journal = turn, journal

    async def run_batch(self, answered: ModelAnswered | None = None) -> Held:
        """Run the first open call, and with it those that follow, if they are all safe beside others.

        An answer that has just come is committed with the start of those calls.
        """
        history, held = self._journal.history, Held()
        pending = calls_in(answered, history.seq + 1) if answered else history.open_calls
        try:
            ready, facts = await self._admit_batch(list(pending.values()), held)
        except Exception:
            if answered:
                await self._journal.commit(answered)
            raise
        if facts := [answered, *facts] if answered else facts:
            await self._journal.commit(*facts)
        if ready and not self._journal.cancelled:
            await self._run_all(ready, held)
        return held

    async def _admit_batch(self, pending: list[OpenCall], held: Held) -> tuple[list[tuple[Tool, ToolCall]], list[Fact]]:
        # All in the answer's own commit, so that no worker finds one of them open.
        if void := [each for each in pending if (each.cut or each.refused) and not each.started]:
            result = ToolResult(CUT if void[0].cut else REFUSED, is_error=True)
            return [], [self._finished(each.block.id, each.block.name, result) for each in void]
        tools = self._turn.tools()
        together = list(takewhile(lambda each: each.block.name in tools and tools[each.block.name].parallel, pending))
        ready: list[tuple[Tool, ToolCall]] = []
        facts: list[Fact] = []
        for each in together[:MAX_AT_ONCE] or pending[:1]:
            try:
                tool = executor.find_tool(tools, each.block.name)
                ready.append((tool, call := await self._admit(tool, each, facts, held)))
                if not each.started or not tool.repeatable:
                    facts.append(ToolStarted(call_id=call.id, tool=call.name, arguments=call.arguments))
            except ToolError as error:
                facts.append(self._finished(each.block.id, each.block.name, ToolResult(str(error), is_error=True)))
            except Park as park:
                held.parks[each.block.id] = park
        if self._turn.halt:
            return [], [fact for fact in facts if not isinstance(fact, ToolStarted)]
        return ready, facts

    async def admit_check(self) -> Held:
        """Where no sandbox works, each run of the turn's `check` needs approval. Raises `ToolError` for a denial."""
        history, held = self._journal.history, Held()
        call = ToolCall(new_id("call"), "check", {"command": self._turn.spec.check}, self._turn)
        decided: list[Fact] = []
        try:
            if history.check_asked:
                await require_allowed(self._turn, history.check_asked, history.check_decided, decided)
            elif self._turn.spec.check and (prompt := asks_if_unconfined(call)):
                raise request_approval(self._turn, Ask(call, prompt), held)
        except Park as park:
            held.parks[call.id] = park
        finally:
            if decided:
                await self._journal.commit(*decided)
        return held

    async def interrupt(self, held: Held) -> None:
        """A message has come, so the calls that would have waited give way to it."""
        calls = self._journal.history.open_calls
        texts = dict.fromkeys(held.parks, "A new message interrupted this wait.")
        for id, park in held.parks.items():
            for wait in (wait for wait in park.waits if wait.kind is WaitKind.RUN):
                texts[id] += f" {wait.key} goes on, and you will be told when it ends. To wait again, use job_output."
        await self._journal.commit(*(self._finished(id, calls[id].block.name, ToolResult(texts[id])) for id in texts))

    async def _admit(self, tool: Tool, open: OpenCall, facts: list[Fact], held: Held) -> ToolCall:
        """The call as it is to run. Raises `ToolError` if it ends without running, and `Park` if it waits."""
        block = open.block
        call = ToolCall(block.id, block.name, {}, self._turn, open.started_at, open.step)
        if open.started:
            call = replace(call, arguments=open.started.arguments, answer=open.decided.answer if open.decided else None)
            if not (tool.repeatable or open.parked or (tool.keyed and tool.keyed(call))):
                raise ToolError(UNKNOWN)
            if not open.asked and tool.asks and tool.asks(call):
                raise ToolError(UNKNOWN)  # it began in a sandbox, and this worker has none to repeat it in
            return call
        if open.asked:
            decided = await require_allowed(self._turn, open.asked, open.decided, facts)
            return replace(call, arguments=open.asked.arguments, answer=decided.answer)
        failed, times = self._journal.history.failures
        if failed == (block.name, block.arguments) and times >= REFUSE_AFTER:
            raise ToolError(
                f"Not run: this very call has failed {times} times in a row. Try another way, or say why you cannot."
            )
        call = replace(call, arguments=executor.parse_arguments(block.arguments))
        executor.validated(tool, call.arguments)
        listed = any(name and matches(name, self._turn.approve) for name in (call.name, tool.counts_as))
        must_ask = f"Each call of {call.name} needs approval." if listed else None
        match ruling := await executor.rule(tool, call, must_ask):
            case Deny():
                raise ToolError(f"Denied: {ruling.reason}")
            case Ask():
                raise request_approval(self._turn, ruling, held)
        return ruling.call

    async def _run_all(self, ready: list[tuple[Tool, ToolCall]], held: Held) -> None:
        tasks = [asyncio.create_task(self._run(tool, call, held)) for tool, call in ready]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            # A tool that is stopped may still return what it has so far, and that is recorded.
            if unfinished := [task for task in tasks if task.cancel()]:
                await asyncio.wait(unfinished, timeout=STOP_WITHIN)
            errors = [task.exception() for task in tasks if task.done() and not task.cancelled()]
        for error in filter(None, errors):
            raise error

    async def _run(self, tool: Tool, call: ToolCall, held: Held) -> None:
        try:
            result = await executor.execute(tool, call)
        except Park as park:
            held.parks[call.id] = park
            if not tool.repeatable:
                held.facts.append(ToolParked(call_id=call.id, reason=park.reason))
            return
        fault_point("tool-ran")
        recording = asyncio.create_task(self._record(call, result))
        try:
            await shielded(recording)
        except asyncio.CancelledError:
            await recording  # the tool has had its effect, so its result must not be lost

    async def _record(self, call: ToolCall, result: ToolResult) -> None:
        result, images = await store_images(self._turn, await executor.conclude(call, result))
        finished = self._finished(call.id, call.name, result)
        finished.images = images
        await self._journal.commit(finished, progressed=True)

    @staticmethod
    def _finished(id: str, tool: str, result: ToolResult) -> ToolFinished:
        text, locators = storable(result.text) or "[No output.]", list(result.locators)
        return ToolFinished(call_id=id, tool=tool, text=text, is_error=result.is_error, locators=locators)
