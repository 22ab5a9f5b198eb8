"""One prompt to an outside agent, followed to its answer, with all that the agent does on the way put into the log."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from acp import schema

from seams.agent.acp.config import Config
from seams.agent.acp.home import Home
from seams.agent.acp.permissions import LOOK_EVERY, Grant, Permissions
from seams.agent.acp.process import AgentError, AgentProcess, PermissionRequest
from seams.agent.acp.recorder import UNKNOWN, Recorder
from seams.agent.definition import Failure
from seams.agent.journal import Journal
from seams.agent.live_text import LiveText
from seams.agent.trouble_notes import TroubleNotes
from seams.agent.turn import AgentTurn
from seams.records.durations import format_duration
from seams.records.events import ModelAnswered, ModelFailed, ToolFinished, ToolStarted, UserSaid
from seams.records.messages import Finish
from seams.records.parking import Parking
from seams.records.runs import ModelTrouble, Reason
from seams.runtime.supervision import end_all
from seams.spill.definition import Owner, Spill

SAVE_EVERY = 5.0
CANCEL_WITHIN = 1.0
REPORT_REFUSAL_AFTER = 2.0
UNREPORTED = "Outcome unknown: the agent answered without saying how this call ended."

_FROM_A_MODEL = (schema.AgentMessageChunk, schema.AgentThoughtChunk, schema.ToolCallStart, PermissionRequest)
_FINISHES = {
    "end_turn": Finish.STOP,
    "max_tokens": Finish.LENGTH,
    "max_turn_requests": Finish.LENGTH,
    "refusal": Finish.REFUSAL,
}


class Exchange:
    def __init__(
        self,
        turn: AgentTurn,
        journal: Journal,
        config: Config,
        process: AgentProcess,
        home: Home,
        prompt: list[Any],
        grant: Grant | None,
    ) -> None:
        self._turn, self._journal, self._config, self._process, self._home = turn, journal, config, process, home
        self._live = LiveText(turn)
        self.recorder = Recorder(process.name, home.checkpoint, process.secrets, self._live.add)
        self._permissions = Permissions(turn, self.recorder, grant, config.park_after.total_seconds())
        self._response = asyncio.create_task(process.prompt(prompt))
        self._response.add_done_callback(lambda _: process.inbound.arrived.set())
        self._heard_at, self._saved_at, self._unsaved = time.monotonic(), time.monotonic(), False
        self._trouble, self._reached_model = TroubleNotes(turn), False
        self.answered = False

    async def follow(self) -> Failure | Parking | None:
        """Until the answer is in the log, or the turn must stop or park. Raises `AgentError`."""
        journal = self._journal
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_EVERY):
                    await self._process.inbound.arrived.wait()
            ended = self._response.done()
            self._read()
            await self._report_refusal(ended)
            if ended:
                return await self._conclude()
            self.recorder.settle()
            parking = await self._permissions.advance()
            acts = bool(self._permissions.approvals) or any(isinstance(f, ToolStarted) for f in self.recorder.facts)
            exhausted = await self._commit()
            if journal.cancelled or journal.history.halt or self._turn.halt:
                return None
            if exhausted:
                return Failure(Reason.BUDGET, f"It stopped at {exhausted}.")
            self._permissions.send_answers()
            if parking:
                return parking
            await self._keep_home(acts and bool(journal.history.open_calls))
            self._check_silence()

    async def interrupt(self) -> None:
        """Ask the agent to stop. What it had done by then is recorded, and what it says of the rest is not believed."""
        self._permissions.interrupt()
        with suppress(AgentError):
            self._read(asking=False)
        if not self._response.done():
            await self._process.cancel()
            await asyncio.wait([self._response], timeout=CANCEL_WITHIN)

    async def close(self) -> None:
        """Once the process has ended, so that the results are committed with all that it wrote."""
        await self.abandon()
        if not self.answered:
            with suppress(AgentError):
                for item in self._process.inbound.take():
                    if not getattr(item, "status", None):  # some report a call that was cut short as completed
                        self.recorder.add(item)
            if not self._response.cancelled() and not self._response.exception():
                self.recorder.count_prompt(self._response.result()[1])
            self.recorder.close_calls(UNKNOWN)
            if (usage := self.recorder.take_usage()).tokens or usage.cost:
                self.recorder.facts.append(ModelFailed(usage=usage))
        await self._commit()

    async def abandon(self) -> None:
        await end_all(self._response)
        if not self._response.cancelled():
            self._response.exception()
        self._live.flush()

    def _read(self, *, asking: bool = True) -> None:
        for item in self._process.inbound.take():
            self._heard_at, self._unsaved = time.monotonic(), True
            self._reached_model |= isinstance(item, _FROM_A_MODEL)
            if not isinstance(item, PermissionRequest):
                self.recorder.add(item)
            elif asking:
                self._permissions.add(item)
            else:
                item.answer("cancelled")

    async def _conclude(self) -> Failure | None:
        reason, usage = self._response.result()
        told = "\n".join(self._permissions.reasons)
        if reason not in _FINISHES and not told:
            if self._permissions.refused:
                return Failure(Reason.DENIED, "The agent stopped, since one of its calls was denied.")
            raise AgentError("cancelled its own turn.")
        await self._permissions.close()
        self._permissions.send_answers()
        self.recorder.count_prompt(usage)
        self.recorder.close_calls(UNREPORTED)
        self.recorder.answer(finish := _FINISHES.get(reason, Finish.STOP))
        if told and finish is Finish.STOP:  # with the answer, so that no crash lets the turn end without it
            self.recorder.facts.append(UserSaid(text=told, source="context"))
        self.answered = True
        await self._commit()
        return None

    async def _commit(self) -> str | None:
        """Returns the budget that is spent, if the agent is between two steps."""
        facts, approvals, history = self.recorder.facts, self._permissions.approvals, self._journal.history
        if not facts:
            return None
        self._live.flush()
        if any(isinstance(fact, ModelAnswered) for fact in facts):
            self._live.close_answer()
        for result in (fact for fact in facts if isinstance(fact, ToolFinished) and not fact.locators):
            writer = self._turn.ctx[Spill].writer(Owner(self._turn.run_id, self._turn.session_id))
            await writer.write(result.text.encode())
            output = await writer.close()
            result.text, result.locators = output.preview, list(filter(None, [output.locator]))
        before = history.seq
        try:
            exhausted = await self._journal.report(facts, approvals)
        finally:
            if history.seq > before:  # a commit that has begun goes through, even if the turn is stopped
                if self.answered:  # a message that follows its answer is yet to be sent
                    self._home.checkpoint.seq = history.seq - isinstance(facts[-1], UserSaid)
                facts.clear()
                approvals.clear()
        return None if history.open_calls else exhausted

    async def _keep_home(self, now: bool) -> None:
        """For a worker that takes over: as a call begins to run or to wait, and every few seconds otherwise."""
        if now or time.monotonic() - self._saved_at >= SAVE_EVERY:
            self._home.touch()
            if self._unsaved:
                await self._home.save(self._process.secrets)
            # What an agent has just sent, it may write down a moment later.
            self._saved_at = time.monotonic()
            self._unsaved = self._saved_at - self._heard_at < SAVE_EVERY

    async def _report_refusal(self, ended: bool) -> None:
        """An agent whose model's host is refused may try it again for minutes, without a word."""
        if ended or self._reached_model:
            self._trouble(None)
        elif time.monotonic() - self._heard_at >= REPORT_REFUSAL_AFTER and (refusal := self._process.refusal()):
            cause = f"The agent has said nothing yet, and {refusal} If that is its model, add it to the row's `hosts`."
            self._trouble(ModelTrouble(cause=cause, attempt=1, attempts=1, silent=True))
        await self._trouble.written()

    def _check_silence(self) -> None:
        limit = self._config.idle_timeout
        if self._permissions.waiting or self._process.inbound.arrived.is_set():
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > limit.total_seconds():
            raise AgentError(f"hangs: it sent nothing within its idle_timeout of {format_duration(limit)}.")
