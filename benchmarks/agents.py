"""Many agents at once, many that wait, and long sessions."""

import statistics
import sys
import threading
import time

import psutil
import stage
from support.fleet import Fleet
from support.model import Reply, ScriptedModel, call
from support.waiting import until

from seams.ledger import Ledger, Origin, Tx, fleet, runs, sessions
from seams.ledger.runs import Claim, RunRow
from seams.records.budgets import Budget
from seams.records.events import ModelAnswered, ToolFinished, ToolStarted
from seams.records.messages import CallBlock, Finish
from seams.records.options import NewTurn
from seams.records.runs import Usage

STREAMS = 1000
PARKED = 100_000
SLEEPERS = 100
IDLE_SECONDS = 15


def streams() -> dict[str, float]:
    """Each stream stays open, half answered, until all have been open for more than a lease."""
    finish, margins = threading.Event(), []
    with ScriptedModel() as model, stage.service(model=model) as fleet:
        model.script("stream", Reply("Some words. " * 100, hang=finish))
        worker = [psutil.Process(fleet.worker("worker", "--turn-slots", STREAMS).pid)]

        def watching_the_lease(done: object) -> object:
            margins.append(stage.sql(fleet, "SELECT min(expires_at) - date_part('epoch', now()) FROM workers"))
            time.sleep(0.2)
            return done

        def work() -> None:
            stage.submit_each(fleet, "/turns", {"text": "stream"}, STREAMS)
            until(lambda: watching_the_lease(sum(each.hanging.is_set() for each in model.requests()) == STREAMS), 300)
            later = time.monotonic() + IDLE_SECONDS
            until(lambda: watching_the_lease(time.monotonic() > later))
            finish.set()
            until(lambda: watching_the_lease(not fleet.get("/runs", state="running", limit=1)["items"]), 300)

        peak = stage.peak_megabytes(worker, work)
        stage.check_all_succeeded(fleet, STREAMS)
        assert len(model.requests()) == STREAMS
        taken_over = stage.sql(fleet, "SELECT count(*) FROM runs WHERE epoch > 1")
    return {"megabytes": peak, "least_lease_left_s": min(margins), "taken_over": taken_over}


def _multiply(fleet: Fleet, turn: dict[str, str], count: int) -> None:
    run, session, its = stage.copied_id("run"), stage.copied_id("ses"), f"'{turn['session_id']}'"
    stage.copy_row(fleet, "sessions", f"id = {its}", count, id=session, family=session, turn_id=run)
    stage.copy_row(fleet, "events", f"session_id = {its}", count, session_id=session, run_id=run)
    stage.copy_row(fleet, "runs", f"session_id = {its}", count, id=run, session_id=session, family=session)
    stage.copy_row(fleet, "waits", f"run_id = '{turn['id']}'", count, run_id=run, deadline="deadline + n")


def parked() -> dict[str, float]:
    """One turn really parks, and its rows are copied. A copy is then woken, to show that it is a parked turn too."""
    with ScriptedModel() as model, stage.servers() as servers, stage.service(servers, model=model) as fleet:
        model.script("park", call("sleep", seconds=86_400), "Awake.")
        worker = [psutil.Process(fleet.worker().pid)]
        turn = fleet.reach(fleet.ask("park"), "waiting", "sleep")

        def idle(label: str) -> dict[str, float]:
            everything = stage.family(servers[0].process.pid, *(role.pid for role in fleet.roles))
            share = stage.share_of_a_core(everything, IDLE_SECONDS)
            return {f"{label}_core": share, f"{label}_worker_megabytes": stage.megabytes(worker)}

        figures = idle("one")
        _multiply(fleet, turn, PARKED - 1)
        assert stage.sql(fleet, "SELECT count(*) FROM runs WHERE reason = 'sleep'") == PARKED
        figures |= idle("all")
        copy = next(run for run in fleet.get("/runs", limit=2)["items"] if run["id"] != turn["id"])
        assert fleet.finish(fleet.say(copy, "Wake up", mode="steer"))["answer"] == "Awake."
    return figures


def sleepers() -> dict[str, float]:
    with ScriptedModel() as model, stage.service(model=model) as fleet:
        model.script("nap", call("sleep", seconds=5), "Awake.")
        fleet.worker("worker", "--turn-slots", 1)

        def work() -> None:
            stage.submit_each(fleet, "/turns", {"text": "nap"}, SLEEPERS)
            stage.await_all(fleet)

        seconds = stage.timed(work)
        stage.check_all_succeeded(fleet, SLEEPERS)
    return {"seconds": seconds}


class _Session:
    """A turn that is driven through the ledger alone, with the three commits of each step."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, run = ledger, ledger.write(sessions.submit_turn, NewTurn(text="Go"), Origin("benchmark"))
        worker = fleet.Claimant(run.id, "benchmark", run.id, "volume")
        self._claim = Claim.of(ledger.write(_seize, worker, run.id))
        self.seq = ledger.write(sessions.begin_turn, self._claim, Budget()).events[-1].seq

    def step(self) -> None:
        id, usage = f"call_{self.seq}", Usage(input_tokens=10, output_tokens=5)
        blocks = [CallBlock(id=id, name="bash", arguments='{"command": "make test"}')]
        for fact in (
            ModelAnswered(blocks=blocks, finish=Finish.TOOL_CALLS, model="model", usage=usage),
            ToolStarted(call_id=id, tool="bash", arguments={"command": "make test"}),
            ToolFinished(call_id=id, tool="bash", text="One more test passed. " * 20),
        ):
            asking = isinstance(fact, ToolFinished)
            self.seq = (
                self._ledger.write(sessions.commit_step, self._claim, self.seq, [fact], asking=asking).events[-1].seq
            )


def _seize(tx: Tx, worker: fleet.Claimant, run_id: str) -> RunRow:
    runs.seize(tx, worker, run := runs.lock_given(tx, run_id), started_at=tx.now)
    return run


def long_sessions() -> dict[str, float]:
    with stage.DurablePostgres() as postgres:
        (ledger := Ledger(postgres.new_database())).migrate()
        sessions = {1000: _Session(ledger), 10_000: _Session(ledger)}
        for events, session in sessions.items():
            while session.seq < events:
                session.step()
        rounds = [[stage.timed(session.step) for session in sessions.values()] for _ in range(50)]
        ledger.close()
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {f"step_ms_at_{events}": seconds * 1000 for events, seconds in zip(sessions, medians, strict=True)}


def measure(*names: str) -> dict[str, dict[str, float]]:
    parts = {each.__name__: each for each in (streams, parked, sleepers, long_sessions)}
    return {name: parts[name]() for name in names or parts}


if __name__ == "__main__":
    stage.report(measure(*sys.argv[1:]))
