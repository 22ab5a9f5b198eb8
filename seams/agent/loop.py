"""The built-in driver. It decides each move from the log alone, so any worker can pick a turn up at any point."""

from typing import assert_never

from seams.agent.approvals import Held
from seams.agent.calls import REFUSE_AFTER, Calls
from seams.agent.definition import LOGGED, Failure, FinalAnswer, TurnDriver
from seams.agent.journal import Journal
from seams.agent.model_request import ModelRequester
from seams.agent.turn import AgentTurn
from seams.llm.definition import RetryLater
from seams.records.events import ModelAnswered
from seams.records.messages import AssistantMessage, Finish
from seams.records.parking import Parking
from seams.records.runs import Reason
from seams.records.waits import Wait, WaitKind
from seams.tools.definition import BEFORE

GIVE_UP_AFTER = REFUSE_AFTER + 3


class Loop(TurnDriver):
    def __init__(self, turn: AgentTurn, journal: Journal, model_failures: int) -> None:
        self._turn, self._journal, self._calls = turn, journal, Calls(turn, journal)
        self._asker = ModelRequester(turn, journal, model_failures)
        self._held = Held()

    async def step(self) -> FinalAnswer | Failure | Parking | None:
        history, self._held = self._journal.history, Held()
        if history.open_calls:
            return await self._call()
        return _outcome(history.answer) if history.answer else await self._ask()

    async def give_way(self) -> None:
        if self._held.parks:
            await self._calls.interrupt(self._held)

    def unlogged_text(self) -> str:
        return self._asker.live.text

    async def _call(self, answered: ModelAnswered | None = None) -> Parking | None:
        self._held = await self._calls.run_batch(answered)
        return self._held.parking() if self._held.parks else None

    async def _ask(self) -> Failure | Parking | None:
        journal, configured = self._journal, await self._asker.configure()
        changed = [] if configured == journal.history.configured else [configured]
        if changed or not journal.clearance:
            await journal.commit(*changed, asking=True)
        assert journal.clearance
        (name, _), failures = journal.history.failures
        if journal.cancelled or journal.history.halt or self._turn.halt:
            return None
        if failures >= GIVE_UP_AFTER and not journal.clearance.exhausted:
            return Failure(Reason.ERROR, f"The agent made the same failing call of {name} {failures} times in a row.")
        if obstacle := journal.obstacle():
            return obstacle
        try:
            answered = await self._asker.ask(configured, journal.clearance.cap)
        except RetryLater as later:
            pause = Wait(WaitKind.TIMER, deadline=self._turn.now() + later.delay.total_seconds())
            return Parking(Reason.RETRY, [pause], model_failures=later.attempts)
        # A plugin that has a say before a call may take long over it, and the answer must not wait for that.
        if not (self._turn.halt or BEFORE.listeners(self._turn.ctx) or LOGGED.listeners(self._turn.ctx)):
            return await self._call(answered)
        await journal.commit(answered)
        return None


def _outcome(answered: ModelAnswered) -> FinalAnswer | Failure:
    answer = AssistantMessage(blocks=answered.blocks).text
    match answered.finish:
        case Finish.LENGTH:
            return Failure(Reason.MODEL, "The answer broke off at the model's length limit. Raise max_tokens.", answer)
        case Finish.REFUSAL:
            return Failure(Reason.MODEL, f"The model refused to answer. {answer}".strip(), answer)
        case Finish.STOP | Finish.TOOL_CALLS:
            return FinalAnswer(answer)
        case _:
            assert_never(answered.finish)
