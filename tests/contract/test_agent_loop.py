"""What reaches a turn at the very moment of a commit. The loop runs in this process, so the moment is exact."""

import asyncio

import pytest
from support.composed import composed
from support.desk import ME
from support.model import Reply, ScriptedModel, call

from seams import tool
from seams.agent.definition import LOGGED
from seams.agent.runner import TurnRunner
from seams.ledger import Ledger, sessions
from seams.records.options import NewTurn, TurnSpec
from seams.tools.decorator import tool_of
from seams.tools.definition import BEFORE, ToolCall, Tools
from seams.workspace.volume import Volume

pytestmark = pytest.mark.anyio

BASE = ["secrets", "keeper", "shell-env", "shell", "bash-local", "llm", "model", "agents", "default"]


@tool
async def work() -> str:
    """Do nothing."""
    return "Worked"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
async def ctx(desk, model, tmp_path):
    async with composed(tmp_path, base=BASE, model="m", model_url=model.url) as (ctx, _):
        ctx.provide(Ledger, desk.ledger)
        ctx.provide(Volume, Volume("volume", tmp_path))
        ctx[Tools].register(ctx, tool_of(work))
        yield ctx


@pytest.fixture
def turn(desk):
    return desk.write(sessions.submit_turn, NewTurn(text="Go", sandbox="full-access"), ME)


def since_the_answer(desk, turn):
    return desk.read(sessions.events_after, turn.session_id, 3)


async def test_a_message_that_comes_with_an_answer_waits_for_all_of_its_results(desk, model, ctx, turn):
    def steer(_):
        desk.write(sessions.send_message, turn.session_id, TurnSpec(text="Left", mode="steer"), ME)
        return [call("unknown"), call("work")]

    model.script("Go", steer, "Done")
    await TurnRunner(ctx, *desk.take()).run()
    assert [each["role"] for each in model.requests()[1].messages] == ["user", "assistant", "tool", "tool", "user"]


async def test_a_cancel_that_comes_with_an_answer_starts_none_of_its_calls(desk, model, ctx, turn):
    model.script("Go", lambda _: desk.cancel(turn) or call("work"))
    await TurnRunner(ctx, *desk.take()).run()
    _, result, _ = since_the_answer(desk, turn)
    assert (desk.state(turn), result.data["text"]) == ("cancelled", "The turn was cancelled. Not run.")


async def test_an_answer_is_in_the_log_before_a_policy_is_asked_about_it(desk, model, ctx, turn):
    seen = []

    async def policy(call, next):
        seen.extend(event.type for event in since_the_answer(desk, turn))
        return await next(call)

    BEFORE.on(ctx, policy)
    model.script("Go", call("work"), "Done")
    await TurnRunner(ctx, *desk.take()).run()
    assert (seen, desk.state(turn)) == (["assistant-message"], "succeeded")


async def test_a_plugins_order_to_halt_holds_when_the_turn_is_resumed(desk, model, ctx, turn):
    @tool
    async def halt(call: ToolCall) -> str:
        """End the turn."""
        call.turn.halt = "Enough"
        return "Halted"

    ctx[Tools].register(ctx, tool_of(halt))
    model.script("Go", call("halt"), "Went on")
    first = TurnRunner(ctx, *desk.take())
    stepping = asyncio.create_task(first.run())
    LOGGED.on(ctx, lambda both: both[1].type == "tool-result" and stepping.cancel())
    await asyncio.wait([stepping])
    await first.hand_back()
    assert desk.state(turn) == "queued"
    await TurnRunner(ctx, *desk.take()).run()
    assert (desk.state(turn), len(model.requests())) == ("failed denied", 1)


@pytest.mark.parametrize("finish", ["content_filter", "unheard_of"])
async def test_no_call_of_a_refused_answer_runs_and_each_has_a_result(desk, model, ctx, turn, finish):
    model.script("Go", Reply([call("work"), call("work")], finish=finish), "Done")
    await TurnRunner(ctx, *desk.take()).run()
    assert "tool-started" not in [event.type for event in since_the_answer(desk, turn)]
    assert [text[:32] for text in model.requests()[1].tool_results] == ["Not run: your answer was refused"] * 2
