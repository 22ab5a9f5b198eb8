"""Python tasks and workflows that do nothing, beside the peers', in rounds that take turns."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import idle_functions as idle
import stage
from peers import work
from support.fleet import TOKEN, Fleet
from support.waiting import until

from seams import Client

TASKS, CALLS = 1000, 200
LONG, SLEEPERS = 10_000, 10_000

Figures = dict[str, float]


def called(fleet: Fleet, run_id: str) -> Any:
    """The run's option `function`, with which the same is submitted over plain HTTP."""
    return json.loads(stage.sql(fleet, f"SELECT spec FROM runs WHERE id = '{run_id}'"))["function"]


def seams(fleet: Fleet, client: Client) -> Figures:
    fleet.worker("worker", "--job-slots", work.SLOTS)
    body = {"command": ["nothing"], "function": called(fleet, client.call(idle.nothing).id)}

    def run_many(count: int) -> None:
        stage.submit_each(fleet, "/jobs", body, count)
        stage.await_all(fleet)

    figures = {"tasks_a_second": 1000 / work.ms_each(run_many, TASKS)}
    figures["step_ms"] = work.ms_each(lambda count: client.workflow(idle.steps, {"count": count}).result(), TASKS)
    figures["call_ms"] = work.ms_each(lambda count: client.workflow(idle.calls, {"count": count}).result(), CALLS)
    stage.check_all_succeeded(fleet, TASKS)
    return figures


def at_scale(fleet: Fleet, client: Client) -> Figures:
    worker = fleet.worker("worker")
    figures = {
        f"call_ms_after_{earlier}": client.workflow(idle.late_calls, {"earlier": earlier, "count": CALLS}).result()
        for earlier in (0, 100, LONG)
    }
    body = {"function": called(fleet, client.workflow(idle.sleeper).id)}
    asleep = "SELECT count(*) FROM runs WHERE reason = 'sleep'"
    for before, total in ((1, 500), (500, 500 + SLEEPERS)):  # the first fill the worker's caches
        stage.submit_each(fleet, "/python-workflows", body, total - before)
        until(lambda: stage.sql(fleet, asleep) == total, 1800)  # noqa: B023
        held = stage.family(worker.pid, *(each.pid for each in stage.keepers(fleet.folder)))
        figures["added_megabytes"] = stage.megabytes(held) - figures.get("added_megabytes", 0)
    return figures


def one_round(name: str, servers: tuple[stage.DurablePostgres, stage.Redis]) -> Figures:
    if name in ("seams", "at_scale"):
        with stage.service(servers) as fleet, Client(fleet.url, TOKEN) as client:
            return (seams if name == "seams" else at_scale)(fleet, client)
    (postgres, redis), peers = servers, os.environ["PEERS"]
    redis.flush()
    places = {"REDIS_URL": redis.url, "POSTGRES_URL": postgres.new_database()}
    environ = os.environ | places | {"TEMPORAL": f"{peers}/temporal/bin/temporal"}
    command = [f"{peers}/venv/bin/python", str(Path(__file__).parent / "peers" / "functions_on.py"), name]
    done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(json.loads(done.stdout.splitlines()[-1]))


def measure(rounds: int = 3, names: tuple[str, ...] = ("seams", "celery", "dbos", "temporal", "at_scale")) -> Any:
    """Each one's medians over the rounds. `at_scale` is measured once."""
    taken: dict[str, list[Figures]] = {name: [] for name in names}
    with stage.servers() as servers:
        for number in range(rounds):
            for name in (each for each in names if each != "at_scale" or not number):
                taken[name].append(figures := one_round(name, servers))
                print(name, {key: round(value, 2) for key, value in figures.items()}, file=sys.stderr)
    return {name: {key: statistics.median(each[key] for each in all) for key in all[0]} for name, all in taken.items()}


if __name__ == "__main__":
    stage.report(measure(int(sys.argv[1]), tuple(sys.argv[2:])) if sys.argv[2:] else measure(*map(int, sys.argv[1:])))
