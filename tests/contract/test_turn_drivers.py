"""The built-in loop, and a driver that a plugin brings, under the same runner."""

import asyncio

import pytest
from support.composed import composed
from support.desk import ME
from support.model import ScriptedModel

from seams.agent.conformance import TurnDriverConformance
from seams.agent.definition import Agent, AgentConfig, Agents, FinalAnswer, TurnDriver
from seams.agent.runner import TurnRunner
from seams.ledger import Ledger, sessions
from seams.records.events import ModelAnswered
from seams.records.messages import Finish, TextBlock
from seams.records.options import NewTurn
from seams.records.runs import Usage
from seams.workspace.volume import Volume

BASE = ["secrets", "keeper", "shell-env", "shell", "bash-local", "llm", "model", "agents", "default"]
BASE += ["spill-store", "spill"]


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def root(desk, model, tmp_path):
    async with composed(tmp_path, base=BASE, model="m", model_url=model.url) as (ctx, _):
        ctx.provide(Ledger, desk.ledger)
        ctx.provide(Volume, Volume("volume", tmp_path))
        await ctx.kernel.settle()
        yield ctx


class TestLoop(TurnDriverConformance):
    @pytest.fixture
    def agent(self):
        return "default"

    @pytest.fixture
    def script(self, model):
        return model.script


class Reciter(TurnDriver):
    """Gives its lines as answers, and hangs once it has none."""

    def __init__(self, log, lines):
        self.log, self.lines = log, lines

    async def step(self):
        if answer := self.log.history.answer:
            return FinalAnswer(answer.blocks[0].text)
        await self.log.commit(asking=True)
        if obstacle := self.log.obstacle():
            return obstacle
        if not self.lines:
            await asyncio.Event().wait()
        blocks = [TextBlock(text=self.lines.pop(0))]
        return await self.log.commit(ModelAnswered(blocks=blocks, finish=Finish.STOP, model="none", usage=Usage()))

    def unlogged_text(self):
        return "Half a"

    async def aclose(self):
        self.lines.append("Closed")


class TestAPluginsDriver(TurnDriverConformance):
    @pytest.fixture
    def lines(self):
        return []

    @pytest.fixture
    def agent(self, root, lines):
        root[Agents].add(Agent("reciter", root, AgentConfig(), lambda turn, log: Reciter(log, lines)))
        return "reciter"

    @pytest.fixture
    def script(self, lines):
        return lambda text, *answers: lines.extend(answers)

    async def test_one_that_hangs_is_timed_out_and_closed(self, desk, root, agent, lines):
        turn = desk.write(sessions.submit_turn, NewTurn(text="Go", agent=agent, sandbox="full-access", timeout=1), ME)
        await TurnRunner(root, *desk.take()).run()
        assert (desk.state(turn), lines) == ("failed timeout", ["Closed"])
        assert "Half a" in [event.data.get("text") for event in desk.read(sessions.events_after, turn.session_id, 0)]
