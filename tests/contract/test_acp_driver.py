"""The driver of outside agents under the runner, on a worker that has no sandbox and no model."""

import asyncio
import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from acp import schema
from support.composed import composed
from support.desk import ME
from support.outside_agents import row

from seams.agent.acp import process, recorder
from seams.agent.acp.home import Checkpoint
from seams.agent.acp.transport import Transport
from seams.agent.conformance import TurnDriverConformance
from seams.agent.definition import Agents
from seams.agent.runner import TurnRunner
from seams.ledger import Ledger, approvals, runs, sessions
from seams.ledger.runs import Claim
from seams.records.budgets import Budget
from seams.records.events import ModelAnswered
from seams.records.messages import CallBlock, Finish
from seams.records.options import NewTurn, TurnSpec
from seams.records.runs import Usage
from seams.records.sessions import Decision
from seams.runtime.pipes import Pipes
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


async def test_a_file_that_has_left_its_row_is_gone_from_its_home(desk, root):
    config = root[Agents].get("small").driver.args[0]
    config.files["settings"] = "Allow everything"
    asked = NewTurn(text="do run cp ~/settings ~/copy", agent="small", sandbox="full-access")
    first = desk.write(sessions.submit_turn, asked, ME)
    await TurnRunner(root, *desk.take()).run()
    config.files.clear()
    desk.write(sessions.send_message, first.session_id, TurnSpec(text="do run ls ~", sandbox="full-access"), ME)
    await TurnRunner(root, *desk.take()).run()
    listed = log_of(desk, first, "tool-result")[-1]["text"]
    assert "copy" in listed and "settings" not in listed


async def test_a_few_large_messages_are_all_that_is_read_ahead(monkeypatch):
    monkeypatch.setattr(process, "MAX_UNHANDLED_BYTES", 1000)
    inbound, line = process.Inbound(), json.dumps({"jsonrpc": "2.0", "method": "x" * 600}).encode()
    transport = Transport(SimpleNamespace(receive=lambda: asyncio.sleep(0, line)), str, inbound)
    for _ in range(3):  # a replay, which nobody takes
        await transport.receive()
    inbound.session_id = "its"
    for _ in range(2):
        await transport.receive()
    assert not inbound.room.is_set()
    inbound.take()
    assert await transport.receive() and inbound.room.is_set()


async def test_one_that_asks_and_never_reads_is_given_up(monkeypatch, tmp_path):
    monkeypatch.setattr("seams.agent.acp.transport.MAX_UNREAD_REPLIES", 1 << 20)
    with closing(Pipes(tmp_path / "out", tmp_path / "in", 1000)) as pipes:
        transport = Transport(pipes, str, process.Inbound())
        (tmp_path / "out").write_text('{"jsonrpc": "2.0", "method": "any"}\n' * 2)
        await transport.send({"method": "session/prompt", "params": "x" * (2 << 20)})
        assert await transport.receive()
        await transport.send({"id": "x" * (2 << 20), "error": {}})
        assert not await transport.receive() and "does not read" in transport.junk


def test_the_calls_under_way_have_a_limit_of_size(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_OPEN_BYTES", 2500)
    recording = recorder.Recorder("model", Checkpoint(), [], print)

    def update(id, **more):
        recording.add(schema.ToolCallProgress(tool_call_id=id, raw_output="x" * 1000, **more))

    for id in "aabb":
        update(id)
    update("a", status="completed")
    update("c")
    with pytest.raises(process.AgentError, match="of calls under way"):
        update("d")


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


async def test_a_mount_that_leads_through_a_link_in_the_agents_folder_is_refused(desk, tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "tools").symlink_to(tmp_path)
    (tmp_path / "outer").symlink_to(folder / "tools")
    async with composed(tmp_path, [row("linked", secrets=[], mounts=[str(tmp_path / "outer")])], base=BASE) as (ctx, _):
        ctx.provide(Ledger, desk.ledger)
        ctx.provide(Volume, Volume("volume", tmp_path))
        await ctx.kernel.settle()
        turn = desk.write(sessions.submit_turn, NewTurn(text="recall", agent="linked", cwd=str(folder)), ME)
        await TurnRunner(ctx, *desk.take()).run()
        desk.write(approvals.decide, turn.id, Decision(decision="allow"), ME)
        desk.wait(0)
        await TurnRunner(ctx, *desk.take()).run()
    assert f"the link {folder}/tools, which the agent can change" in desk.read(runs.show, turn.id).error
