"""What a model bills for attempts that give no answer."""

import pytest
from support.composed import composed
from support.desk import ME
from support.model import Failure, Reply, ScriptedModel

from seams.agent.runner import TurnRunner
from seams.ledger import Ledger, runs, sessions
from seams.records.options import NewTurn
from seams.workspace.volume import Volume

pytestmark = pytest.mark.anyio

BASE = ["secrets", "keeper", "shell-env", "shell", "bash-local", "llm", "llm-retry", "model", "agents", "default"]
EMPTY = Reply("", usage=(1000, 1))


@pytest.mark.parametrize(
    ("last", "ending"),
    [(Failure(401), ("failed", "model")), (Failure(429, headers={"Retry-After": "600"}), ("waiting", "retry"))],
)
async def test_they_count_though_the_turn_ends_or_parks_before_an_answer(desk, tmp_path, last, ending):
    turn = desk.write(sessions.submit_turn, NewTurn(text="Go", sandbox="full-access"), ME)
    replies = [last, EMPTY]
    with ScriptedModel() as model:
        model.respond("Go", lambda _: replies.pop())
        async with composed(tmp_path, base=BASE, model="m", model_url=model.url) as (ctx, _):
            ctx.provide(Ledger, desk.ledger)
            ctx.provide(Volume, Volume("volume", tmp_path))
            await TurnRunner(ctx, *desk.take()).run()
    run = desk.read(runs.show, turn.id)
    assert (run.state, run.reason, run.usage.tokens) == (*ending, 1001)
    assert desk.read(sessions.get, turn.session_id).usage["input_tokens"] == 1000
