"""Running a turn, whichever driver makes its moves: its preparation, files, time, checks, waits and ending."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace

from seams.agent import checks, rights
from seams.agent.calls import Calls
from seams.agent.definition import LOGGED, OPENING, Agents, Failure, FinalAnswer, Opening, Refused, TurnDriver
from seams.agent.folder_setup import set_up_after_move
from seams.agent.journal import Journal
from seams.agent.loop import Loop
from seams.agent.turn import AgentTurn
from seams.agent.turn_files import TurnFiles
from seams.agent.turn_folder import TurnFolder
from seams.domain.summaries import summary_of
from seams.errors import SeamsError, Unavailable
from seams.kernel import Context
from seams.ledger import Fenced, Ledger, runs, sessions
from seams.ledger.runs import Claim, RunRow
from seams.ledger.snapshots import Sighting
from seams.llm.definition import LlmError
from seams.records.base import storable
from seams.records.events import Event, Fact, ModelInterrupted, UserSaid
from seams.records.options import TurnSpec
from seams.records.parking import Parking
from seams.records.routes import Route
from seams.records.runs import Reason, Result, State
from seams.tools.definition import Park, ToolError

SHOWN_ATTACHMENTS = 10
SUSPEND_WITHIN = 6.0


class TurnRunner:
    _turn: AgentTurn

    def __init__(self, root: Context, run: RunRow) -> None:
        self._root, self._run, self._ledger = root, run, root[Ledger]
        self._journal = Journal(self._ledger, Claim.of(run), self._logged, self._halt, self._look)
        self._own = TurnFolder.of(root, run)
        self._driver: TurnDriver | None = None
        self._files: TurnFiles | None = None
        self._deadline: float | None = None

    async def run(self) -> None:
        """Returns when the turn has ended or parked."""
        try:
            driver, known = await self._prepare()
            left = self._deadline and self._deadline - self._ledger.now()
            async with aclosing(driver), self._suspending(driver), asyncio.timeout(left) as limit:
                await self._begin(known)
                while not await self._move(driver):
                    pass
        except TimeoutError:
            if not limit.expired():
                raise
            if self._own:
                self._own.stop_waiting()
            await self.fail(Reason.TIMEOUT, f"It ran out of time.{driver.diagnosis()}")
        except Park as park:
            await self._park(Parking(park.reason, park.waits))
        except Fenced:
            raise
        except SeamsError as error:
            reasons: dict[type, Reason] = {LlmError: Reason.MODEL, Refused: Reason.DENIED}
            await self.fail(reasons.get(type(error), Reason.ERROR), str(error))
        finally:
            if self._own:
                self._own.stop_waiting()

    @asynccontextmanager
    async def _suspending(self, driver: TurnDriver) -> AsyncIterator[None]:
        """For a turn that is stopped or breaks. A worker that is leaving has only a few seconds."""
        try:
            yield
        except Fenced:
            raise
        except (Exception, asyncio.CancelledError):
            with suppress(TimeoutError, Unavailable):
                async with asyncio.timeout(SUSPEND_WITHIN):
                    await driver.suspend()
            raise

    async def fail(self, reason: Reason, error: str, answer: str | None = None) -> bool:
        if self._driver:
            await self._driver.suspend()
        if self._files and self._driver and self._turn.bound and self._journal.history.seq:
            with suppress(SeamsError):
                await self._files.keep(self._turn)
        return await self._finish(State.FAILED, reason, Result(error=storable(error)[:10_000], answer=answer))

    async def _finish(self, state: State, reason: Reason | None, result: Result) -> bool:
        cut_short = self._interrupted() if state is State.FAILED else ()
        ended = await self._journal.finish(state, reason, result, cut_short, await self._last_look())
        if ended and self._files:
            self._files.results.remove()
        return ended

    async def hand_back(self) -> None:
        """After `run` was stopped. A turn that was cancelled ends, and any other goes back to its queue."""
        seen = await self._last_look()
        await self._ledger.insist(sessions.hand_back_turn, Claim.of(self._run), self._interrupted(), seen)

    def greet_watcher(self) -> None:
        if self._driver:
            self._turn.on_new_watcher()

    async def _look(self, facts: Sequence[Fact]) -> Sighting | None:
        return await self._own.look(self._turn, facts) if self._own else None

    async def _last_look(self) -> Sighting | None:
        return await self._own.last_look(self._turn) if self._own and self._driver else None

    def _interrupted(self) -> list[ModelInterrupted]:
        text = self._driver.unlogged_text() if self._driver else ""
        return [ModelInterrupted(text=storable(text))] if text else []

    def _halt(self) -> str | None:
        return self._journal.history.halt or (self._turn.halt if self._driver else None)

    def _logged(self, event: Event) -> None:
        LOGGED(self._turn.ctx, (self._turn, event))

    async def _prepare(self) -> tuple[TurnDriver, int]:
        """Returns the agent's driver, and how long the log is."""
        run, route, spec = self._run, Route.parse(self._run.route or ""), TurnSpec.restore(self._run.spec)
        session = await self._ledger.consult(sessions.get, run.session_id)
        if not (agent := self._root[Agents].get(session.agent)):
            raise Park()
        confined = rights.confinement(agent, route.requirements, session.bounds, spec.hosts)
        if spec.save or spec.fetch or spec.prefilled or run.memo.results:
            self._files = TurnFiles(self._root, run, spec)
        env = spec.env | (self._files.results.env if self._files else {})
        self._turn = AgentTurn(
            last_seq=lambda: self._journal.history.seq,
            ctx=agent.ctx,
            run_id=run.id,
            session_id=session.id,
            agent=agent.name,
            needs=confined.needs,
            unconfined=confined.unconfined,
            env=env | run.variables() | {"SEAMS_SESSION_ID": session.id},
            secrets=tuple(spec.secrets),
            epoch=run.epoch,
            depth=session.depth,
            preset=agent,
            spec=spec,
            bounds=session.bounds,
            bound=not self._own and (bool(route.affinity.volume) or not (spec.workspace or "").startswith("ses_")),
            own=self._own,
        )
        if agent.driver:
            self._driver = agent.driver(self._turn, self._journal)
        else:
            self._driver = Loop(self._turn, self._journal, run.memo.model_failures)
        if allowed := [limit.total_seconds() for limit in (spec.timeout, agent.config.budget.time) if limit]:
            self._deadline = (run.started_at or 0) + min(allowed)
        return self._driver, session.seq

    async def _begin(self, known: int) -> None:
        turn, notes = self._turn, []
        if self._own and Route.parse(self._run.route or "").affinity.volume:
            await turn.folders()  # the prompt and the skills read a folder that is bound, without asking for it
        if not self._run.memo.begun:
            if (
                not turn.spec.workspace
                and not (await turn.folders()).cwd.is_dir()
                and turn.shell().facts.world == "host"
            ):
                raise SeamsError(f"The folder {turn.spec.cwd} does not exist on the worker {self._run.worker}.")

            async def keep(opening: Opening) -> Opening:
                return opening

            notes = (
                await OPENING(turn.ctx, Opening(turn, turn.spec.text, known == 0, await self._notes()), keep)
            ).notes
        elif self._files:
            await self._files.lay_out_again(turn)
        await set_up_after_move(self._root, turn)
        said = [UserSaid(text=storable(note), source="context") for note in notes]
        await self._journal.begin(turn.preset.config.budget, said, known)

    async def _notes(self) -> list[str]:
        spec, notes = self._turn.spec, await self._files.lay_out(self._turn) if self._files else []
        if attached := list(dict.fromkeys([*spec.attach, *spec.after])):
            shown = [summary_of(await self._ledger.consult(runs.show, id), 2000) for id in attached[:SHOWN_ATTACHMENTS]]
            more = [f"Also: {' '.join(attached[SHOWN_ATTACHMENTS:])}"] if attached[SHOWN_ATTACHMENTS:] else []
            notes.append("\n\n".join(["These runs are attached. job_output gives more of each.", *shown, *more]))
        return notes + ([] if spec.output_schema is None else [checks.schema_note(spec.output_schema)])

    async def _move(self, driver: TurnDriver) -> bool:
        """True once the turn is out of this worker's hands."""
        if self._journal.cancelled:
            await driver.suspend()
            return await self._journal.finish(State.CANCELLED, None, Result(), (), await self._last_look())
        if self._halt():
            return await self._stop()
        match outcome := await driver.step():
            case FinalAnswer():
                return await self._conclude(driver, outcome.text)
            case Failure():
                return await self.fail(outcome.reason, outcome.error, outcome.answer)
            case Parking():
                if await self._park(outcome):
                    return True
                await driver.give_way()
        return False

    async def _stop(self) -> bool:
        return await self.fail(Reason.DENIED, f"A plugin stopped the turn: {self._halt()}")

    async def _park(self, parking: Parking) -> bool:
        if self._halt():
            return await self._stop()
        if self._driver:
            await self._driver.suspend()
        return await self._journal.park(replace(parking, deadline=self._deadline), await self._last_look())

    async def _conclude(self, driver: TurnDriver, answer: str) -> bool:
        journal = self._journal
        try:
            held = await Calls(self._turn, journal).admit_check()
        except ToolError as error:
            return await self.fail(Reason.DENIED, f"Its check needs approval here. {error}", answer)
        if held.parks:
            return await self._park(held.parking())
        if journal.cancelled:
            return False
        judged = await checks.judge(self._turn, answer, journal.history.corrections)
        if judged.objection and judged.failure and journal.history.corrections >= checks.MAX_CORRECTIONS:
            return await self.fail(judged.failure, judged.objection, answer)
        if not judged.objection:
            await driver.suspend()
            remark = await self._files.keep(self._turn) if self._files else None
            if await self._finish(State.SUCCEEDED, None, Result(answer=answer, output=judged.output, error=remark)):
                return True
        corrections = [UserSaid(text=storable(judged.objection), source="correction")] if judged.objection else []
        await journal.commit(*corrections, asking=True)
        return False
