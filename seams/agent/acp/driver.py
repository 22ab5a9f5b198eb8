"""The driver of an outside agent. It starts the process when there is a prompt for it, and ends it on leaving."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

from seams.agent.acp import briefing
from seams.agent.acp.briefing import START
from seams.agent.acp.config import Config
from seams.agent.acp.exchange import Exchange
from seams.agent.acp.home import Home
from seams.agent.acp.permissions import Grant
from seams.agent.acp.process import EXIT_WITHIN, AgentError, AgentProcess, Declined, Misconfigured, is_offline
from seams.agent.acp.recorder import UNKNOWN
from seams.agent.approvals import Held, denial, read_decision, request_approval
from seams.agent.definition import Failure, FinalAnswer, TurnDriver, TurnLog
from seams.agent.journal import Journal
from seams.agent.rights import matches
from seams.agent.turn import AgentTurn
from seams.domain.history import OpenCall
from seams.ledger import Ledger, sessions
from seams.records.events import Fact, ModelAnswered, ToolFinished, ToolStarted, UserSaid
from seams.records.ids import new_id
from seams.records.messages import AssistantMessage, CallBlock, Finish
from seams.records.parking import Parking
from seams.records.runs import Reason, Usage
from seams.tools.definition import BEFORE, Ask, Park, ToolCall, Turn, asks_if_unconfined


class AcpDriver(TurnDriver):
    def __init__(self, config: Config, turn: AgentTurn, journal: Journal) -> None:
        self._config, self._turn, self._journal = config, turn, journal
        self._home = Home(turn, config.files)
        self._process: AgentProcess | None = None
        self._exchange: Exchange | None = None
        self._running = False

    @classmethod
    def of(cls, config: Config, turn: Turn, log: TurnLog) -> "AcpDriver":
        assert isinstance(turn, AgentTurn) and isinstance(log, Journal)
        return cls(config, turn, log)

    async def step(self) -> FinalAnswer | Failure | Parking | None:
        journal = self._journal
        if journal.history.answer and self._running:
            await journal.commit(asking=True)  # a message that came meanwhile goes to the same process
        if journal.history.answer:
            return _outcome(journal.history.answer)
        grant, start = await self._close_open_calls()
        if start and not start[1].allowed:
            return Failure(Reason.DENIED, f"Starting the agent needs approval here. {denial(start[1])}")
        await journal.commit(asking=True)
        if journal.cancelled or journal.history.halt:
            return None
        if obstacle := await self._refusal() or (None if grant or start else journal.obstacle()):
            return obstacle
        if not self._running and (parking := await self._admit_start(start)):
            return parking
        try:
            return None if journal.cancelled else await self._converse(grant)
        except Park as park:
            return Parking(park.reason, park.waits)
        except AgentError as error:
            await self.suspend()
            return Failure(Reason.ERROR, f"The agent '{self._turn.agent}' {error}{self.diagnosis()}")

    async def suspend(self) -> None:
        process, exchange = self._process, self._exchange
        if not process or not self._running:
            return
        cut_short = exchange is not None and not exchange.answered
        if exchange and cut_short:
            await exchange.interrupt()
        await process.stop(EXIT_WITHIN if exchange and not cut_short else EXIT_WITHIN / 2)
        if self._turn.own:
            self._turn.own.touch()
        if exchange:
            await exchange.close()
            await self._home.save(process.secrets)
        self._running = False
        await self._home.remove()

    def unlogged_text(self) -> str:
        return self._exchange.recorder.text if self._exchange else ""

    def diagnosis(self) -> str:
        return self._process.stderr() if self._process else ""

    async def aclose(self) -> None:
        try:
            if self._process:
                await self._process.stop(0)
            if self._exchange:
                await self._exchange.abandon()
        finally:
            self._running = False
            await self._home.remove()

    async def _close_open_calls(self) -> tuple[Grant | None, Grant | None]:
        """Those of a process that has ended. Returns a call that was allowed since, and the decision on a start.

        Raises `Park` while an approval is pending.
        """
        facts, grant, start = list[Fact](), None, None
        for call in list(self._journal.history.open_calls.values()):
            if not call.asked or (call.decided and call.decided.approval_id == call.asked.approval_id):
                denied = call.decided and not call.decided.allowed
                facts.append(_result(call, denial(call.decided) if call.decided and denied else UNKNOWN))
                continue
            decided = await read_decision(self._turn, call.asked)
            if not decided.allowed:
                facts += [decided, _result(call, denial(decided))]
            if call.block.id.startswith(START):
                start = call.asked, decided
            elif decided.allowed:
                grant = call.asked, decided
        if facts:
            await self._journal.report(facts)
        return grant, start

    async def _refusal(self) -> Failure | None:
        """What the turn is to be held to, and an outside agent cannot be."""
        turn = self._turn
        if bound := await turn.ctx[Ledger].consult(sessions.bound_on_usage, turn.run_id):
            return Failure(
                Reason.BUDGET,
                f"The agent '{turn.agent}' is an outside one, which reports its usage late or never, so {bound} "
                "cannot be enforced. Bound it by steps or time. To shed the default agent's budget, "
                "give its row `budget: {tokens: null, spend: null}`.",
            )
        asks = matches("bash", turn.bounds.get("approve", []))
        if turn.bounds and (asks or "bash" not in turn.bounds.get("tools", ["bash"]) or BEFORE.listeners(turn.ctx)):
            return Failure(
                Reason.DENIED,
                f"The agent '{turn.agent}' is an outside one, which can run any command in its sandbox. So it works "
                "only for an agent that has `bash` and needs no approval for that, and under no policy on calls.",
            )
        if self._config.hosts and is_offline(turn.command_needs):
            narrower = (
                "A subagent reaches no more than its parent" if turn.bounds else "The run's options leave it none"
            )
            return Failure(
                Reason.DENIED,
                f"The agent '{turn.agent}' is an outside one, which needs its hosts to reach its model: "
                f"{', '.join(self._config.hosts):.500}. {narrower}, so add them to the "
                f"{'parent' if turn.bounds else 'run'}'s `hosts`.",
            )
        return None

    async def _admit_start(self, start: Grant | None) -> Parking | None:
        """Where no sandbox works, each start is a call that a person must allow."""
        journal, command = self._journal, {"command": shlex.join([self._config.command, *self._config.args])}
        if start:
            asked, decided = start
            result = ToolFinished(call_id=asked.call_id, tool=START, text="The agent is started.")
            if asked.arguments == command:
                started = ToolStarted(call_id=asked.call_id, tool=START, arguments=command)
                await journal.report([decided, started, result])
                return None
            result.text, result.is_error = "Not run: the agent's command has changed since.", True
            await journal.report([decided, result])
        call, held = ToolCall(new_id(START), START, command, self._turn), Held()
        if not (prompt := asks_if_unconfined(call)):
            return None
        block, overlaps = CallBlock(id=call.id, name=START, arguments=json.dumps(command)), journal.history.open_calls
        held.facts.append(
            ModelAnswered(blocks=[block], finish=Finish.TOOL_CALLS, model="", usage=Usage(), overlaps=bool(overlaps))
        )
        held.parks[call.id] = request_approval(self._turn, Ask(call, prompt), held)
        return held.parking()

    async def _converse(self, grant: Grant | None) -> Failure | Parking | None:
        turn, journal = self._turn, self._journal
        process = self._process if self._process and self._running else await self._open()
        known = self._home.checkpoint.seq
        prompt = await briefing.prompt_of(turn, journal.history, known, grant, process.takes_images)
        self._exchange = Exchange(turn, journal, self._config, process, self._home, prompt, grant)
        outcome = await self._exchange.follow()
        if not self._exchange.answered:
            await self.suspend()
        return outcome

    async def _open(self) -> AgentProcess:
        """A process with a session: the one that it had before, if it can load that."""
        cwd, home, self._exchange = (await self._turn.folders()).cwd, self._home, None
        await home.restore()
        process, note = await self._start(), briefing.NOT_KEPT
        if not process.loads_sessions:
            note = briefing.NOT_OFFERED
        elif id := home.checkpoint.session_id:
            process, note = await self._load(process, cwd, id)
        if note != briefing.LOADED:
            checkpoint = home.checkpoint
            checkpoint.session_id, checkpoint.seq, checkpoint.cost = await process.open_session(cwd), 0, 0
            await home.save(process.secrets)
        if note == briefing.LOADED or briefing.unsent(self._journal.history, 0)[0]:
            await self._journal.report([UserSaid(text=note, source="context")])
        return process

    async def _load(self, process: AgentProcess, cwd: Path, id: str) -> tuple[AgentProcess, str]:
        try:
            await process.load_session(cwd, id)
        except Misconfigured:
            raise
        except AgentError as error:
            if not isinstance(error, Declined):  # that state may have broken it, and would in every later turn
                await process.stop(0)
                await self._home.clear()
                process = await self._start()
            return process, briefing.NOT_LOADED
        return process, briefing.LOADED

    async def _start(self) -> AgentProcess:
        turn, home = self._turn, self._home
        place = await turn.command(())
        # The run's own `env` and `secrets` are for its `setup` and its `check`.
        place = replace(
            place, env={name: value for name, value in place.env.items() if turn.spec.env.get(name) != value}
        )
        self._process, self._running = AgentProcess(turn.ctx, self._config, home.top / "pipes", home.path), True
        await self._process.start(turn.shell(), place)
        return self._process


def _result(call: OpenCall, text: str) -> ToolFinished:
    return ToolFinished(call_id=call.block.id, tool=call.block.name, text=text, is_error=True)


def _outcome(answered: ModelAnswered) -> FinalAnswer | Failure:
    answer = AssistantMessage(blocks=answered.blocks).text
    if answered.finish is Finish.LENGTH:
        return Failure(Reason.MODEL, "The agent stopped at a limit of its own, on tokens or on requests.", answer)
    if answered.finish is Finish.REFUSAL:
        return Failure(Reason.MODEL, f"The agent refused to go on. {answer}".strip(), answer)
    return FinalAnswer(answer)
