"""The tests that every turn driver passes. Subclass it as `Test...`, with the fixtures `root`, `agent` and `script`.

`root` is a worker's context, with an empty `Ledger`, a `Volume` and a shell. `agent` names one of its agents.
`script(text, *answers)` makes that agent give those answers in turn, in a session that opens with `text`.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from seams.agent import definition
from seams.agent.runner import TurnRunner
from seams.kernel import Context
from seams.ledger import Ledger, Origin, fleet, runs, sessions
from seams.records.budgets import Budget
from seams.records.fleet import WorkerFacts
from seams.records.options import NewTurn
from seams.records.runs import Reason, Run, State
from seams.workspace.volume import Volume

_Script = Callable[..., object]


class _Worker:
    """One that has a single turn to run."""

    def __init__(self, root: Context, agent: str, **options: Any) -> None:
        self._root, self._ledger = root, root[Ledger]
        self._claimant = fleet.Claimant("wrk_tester", "tester", "tester", root[Volume].name)
        self._ledger.write(fleet.join, self._claimant, WorkerFacts(), 3600)
        turn = NewTurn.parse({"text": "Go", "agent": agent, "sandbox": "full-access", **options})
        self._turn = self._ledger.write(sessions.submit_turn, turn, Origin("test"))

    def claim(self) -> TurnRunner:
        run = self._ledger.write(runs.claim, self._claimant, self._ledger.read(runs.queued_routes)).run
        assert run
        return TurnRunner(self._root, run)

    async def finish(self) -> Run:
        await self.claim().run()
        return self._ledger.read(runs.show, self._turn.id)

    def answers(self) -> int:
        log = self._ledger.read(sessions.events_after, self._turn.session_id or "", 0)
        return sum(event.type == "assistant-message" for event in log)


class TurnDriverConformance:
    pytestmark = pytest.mark.anyio

    async def test_an_answer_is_logged_and_ends_the_turn(self, root: Context, agent: str, script: _Script) -> None:
        script("Go", "Done")
        run = await (worker := _Worker(root, agent)).finish()
        assert (run.state, run.answer, worker.answers()) == (State.SUCCEEDED, "Done", 1)

    async def test_a_correction_gets_a_new_answer(self, root: Context, agent: str, script: _Script) -> None:
        script("Go", "Seven", "7")
        run = await _Worker(root, agent, output_schema={"type": "integer"}).finish()
        assert (run.state, run.output) == (State.SUCCEEDED, 7)

    async def test_a_check_that_keeps_failing_fails_it(self, root: Context, agent: str, script: _Script) -> None:
        script("Go", "One", "Two", "Three", "Four")
        run = await _Worker(root, agent, check="false").finish()
        assert (run.state, run.reason, run.answer) == (State.FAILED, Reason.CHECK, "Four")

    async def test_a_spent_budget_allows_no_further_request(self, root: Context, agent: str, script: _Script) -> None:
        script("Go", "One", "Two")
        found = root[definition.Agents].get(agent)
        assert found
        config = found.config.model_copy(update={"budget": Budget(steps=1)})
        root[definition.Agents].add(replace(found, name="frugal", config=config))
        run = await (worker := _Worker(root, "frugal", check="false")).finish()
        assert (run.state, run.reason, worker.answers()) == (State.FAILED, Reason.BUDGET, 1)

    @pytest.mark.parametrize("after", ["user-message", "assistant-message"])
    async def test_a_turn_that_is_stopped_goes_on_from_its_log(
        self, root: Context, agent: str, script: _Script, after: str
    ) -> None:
        script("Go", "Done", "Asked twice")
        first = (worker := _Worker(root, agent)).claim()
        stepping = asyncio.create_task(first.run())
        definition.LOGGED.on(root, lambda logged: stepping.cancel() if logged[1].type == after else None)
        await asyncio.wait([stepping])
        assert stepping.cancelled()
        await first.hand_back()
        assert ((await worker.finish()).answer, worker.answers()) == ("Done", 1)
