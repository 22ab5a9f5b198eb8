"""A plugin's order to end a turn, given just as the turn's worker stops."""

import asyncio

import pytest
from support.composed import composed
from support.desk import ME
from support.model import ScriptedModel, call

from seams import tool
from seams.agent.definition import LOGGED
from seams.agent.loop import Loop
from seams.ledger import Ledger
from seams.ledger.transitions import submitting
from seams.records.options import NewTurn
from seams.tools.decorator import tool_of
from seams.tools.definition import ToolCall, Tools
from seams.volume import Volume

pytestmark = pytest.mark.anyio

BASE = ["secrets", "keeper", "shell-env", "shell", "bash-local", "llm", "model", "agents", "default"]


@tool
async def halt(call: ToolCall) -> str:
    """End the turn."""
    call.turn.halt = "Enough"
    return "Halted"


@pytest.mark.parametrize("shared_desk", ["sqlite"], indirect=True)
async def test_it_holds_when_the_turn_is_resumed(desk, tmp_path):
    with ScriptedModel() as model:
        model.script("Go", call("halt"), "Went on")
        async with composed(tmp_path, base=BASE, model="m", model_url=model.url) as (ctx, _):
            ctx.provide(Ledger, desk.ledger)
            ctx.provide(Volume, Volume("volume", tmp_path))
            ctx[Tools].register(ctx, tool_of(halt))
            turn = desk.write(submitting.submit_turn, NewTurn(text="Go", sandbox="full-access"), ME)
            first = Loop(ctx, *desk.take())
            stepping = asyncio.create_task(first.run())
            LOGGED.on(ctx, lambda both: both[1].type == "tool-result" and stepping.cancel())
            await asyncio.wait([stepping])
            await first.hand_back()
            assert desk.state(turn) == "queued"
            await Loop(ctx, *desk.take()).run()
        assert (desk.state(turn), len(model.requests())) == ("failed denied", 1)
