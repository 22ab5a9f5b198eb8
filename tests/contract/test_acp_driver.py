"""The driver of outside agents under the runner, on a worker that has no sandbox and no model."""

import json

import pytest
from support.composed import composed
from support.desk import ME
from support.outside_agents import row

from seams.agent.conformance import TurnDriverConformance
from seams.agent.runner import TurnRunner
from seams.ledger import Ledger, approvals, runs, sessions
from seams.ledger.runs import Claim
from seams.records.budgets import Budget
from seams.records.events import ModelAnswered
from seams.records.messages import CallBlock, Finish
from seams.records.options import NewTurn
from seams.records.runs import Usage
from seams.records.sessions import Decision
from seams.workspace.volume import Volume

pytestmark = pytest.mark.anyio

BASE = ["secrets", "keeper", "shell-env", "shell", "bash-local", "agents", "spill-store", "spill"]


@pytest.fixture
async def root(desk, tmp_path):
    rows = [row("small", secrets=[]), row("reciter", secrets=[], env={"LINES": str(tmp_path / "lines")})]
    async with composed(tmp_path, rows, base=BASE) as (ctx, _):
        ctx.provide(Ledger, desk.ledger)
        ctx.provide(Volume, Volume("volume", tmp_path))
        await ctx.kernel.settle()
        yield ctx


def log_of(desk, turn, type):
    return [event.data for event in desk.read(sessions.events_after, turn.session_id, 0) if event.type == type]


class TestAcp(TurnDriverConformance):
    @pytest.fixture
    def agent(self):
        return "reciter"

    @pytest.fixture
    def script(self, tmp_path):
        return lambda text, *answers: (tmp_path / "lines").write_text(json.dumps(answers))


@pytest.mark.parametrize(("decision", "ending"), [("allow", "succeeded"), ("deny", "failed denied")])
async def test_where_no_sandbox_works_its_start_needs_approval(desk, root, tmp_path, decision, ending):
    turn = desk.write(sessions.submit_turn, NewTurn(text=f"do run touch {tmp_path}/ran; recall", agent="small"), ME)
    await TurnRunner(root, *desk.take()).run()
    [asked] = log_of(desk, turn, "approval-requested")
    assert desk.state(turn) == "waiting approval" and "acp_agent.py" in asked["arguments"]["command"]
    desk.write(approvals.decide, turn.id, Decision(decision=decision), ME)
    desk.wait(0)
    await TurnRunner(root, *desk.take()).run()
    assert (desk.state(turn), (tmp_path / "ran").exists()) == (ending, decision == "allow")
    assert "acp_agent.py" not in (desk.read(runs.show, turn.id).answer or "")


async def test_a_timeout_ends_it_with_its_stderr(desk, root, tmp_path):
    asked = NewTurn(text="do await never", agent="small", sandbox="full-access", timeout=0.5)
    turn = desk.write(sessions.submit_turn, asked, ME)
    await TurnRunner(root, *desk.take()).run()
    assert desk.state(turn) == "failed timeout" and not list(tmp_path.glob(".*home*"))
    assert "stderr" in desk.read(runs.show, turn.id).error


def test_calls_that_overlap_each_get_a_result_though_no_worker_ends_the_turn(desk):
    turn = desk.write(sessions.submit_turn, NewTurn(text="Go"), ME)
    held = Claim.of(*desk.take())
    seq = desk.write(sessions.begin_turn, held, Budget()).events[-1].seq
    facts = [
        ModelAnswered(
            blocks=[CallBlock(id=id, name="execute", arguments="{}")],
            finish=Finish.TOOL_CALLS,
            model="",
            usage=Usage(),
            overlaps=id != "a",
        )
        for id in "abc"
    ]
    desk.write(sessions.report_progress, held, seq, facts, [], None)
    desk.write(runs.hand_back, held)
    desk.cancel(turn)
    assert [each["call_id"] for each in log_of(desk, turn, "tool-result")] == ["a", "b", "c"]
