"""Seams beside its peers, in rounds that take turns. While one is measured, none of the others runs."""

import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import stage
from peers import work
from support.fleet import Fleet
from support.model import ScriptedModel, call

from seams.records.batches import MAX_JOBS

HERE = Path(__file__).parent
JOBS = {"seams": 2000, "celery": 2000, "dbos": 1000, "temporal": 200}
JOB = {"command": "true"}
"""A shell line, so the worker runs `bash -c true`."""
ROWS = [{"id": "instant", "plugin": str(HERE / "instant.py")}, {"id": "default", "config": {"tools": ["instant"]}}]

Figures = dict[str, float]


def fan_out(fleet: Fleet, count: int) -> None:
    steps = {"each": {"run": "true", "for_each": list(range(count))}}
    assert fleet.finish(fleet.post("/workflows", steps=steps))["state"] == "succeeded"


def script(model: ScriptedModel) -> None:
    model.script("steps", *[call("instant")] * (work.STEPS - 1), "Done.")


def run(http: stage.Http, path: str, body: object) -> None:
    assert http("GET", f"/runs/{http('POST', path, body)['id']}?wait=60")["state"] == "succeeded"


def run_many(fleet: Fleet, count: int, connections: int = work.SLOTS) -> None:
    stage.submit_each(fleet, "/jobs", JOB, count, connections)
    stage.await_all(fleet)


def run_batches(fleet: Fleet, count: int) -> None:
    http = stage.Http(fleet)
    for _ in range(count // MAX_JOBS):
        http("POST", "/jobs/batch", {"jobs": [JOB] * MAX_JOBS})
    stage.await_all(fleet)


def seams(fleet: Fleet) -> Figures:
    fleet.worker("worker", "--job-slots", work.SLOTS)
    http = stage.Http(fleet)
    figures = work.measure(partial(run_many, fleet), lambda: run(http, "/jobs", JOB), JOBS["seams"])
    figures["fan_out_a_second"] = JOBS["seams"] / stage.timed(lambda: fan_out(fleet, JOBS["seams"]))
    figures["one_connection_a_second"] = JOBS["seams"] / stage.timed(lambda: run_many(fleet, JOBS["seams"], 1))
    figures["batches_a_second"] = JOBS["seams"] / stage.timed(lambda: run_batches(fleet, JOBS["seams"]))
    figures["step_ms"] = work.step_ms(lambda: run(http, "/turns", {"text": "steps"}))
    stage.check_all_succeeded(fleet, 4 * JOBS["seams"])
    return figures


def peer(name: str, environ: dict[str, str]) -> Figures:
    python = f"{os.environ['PEERS']}/venv/bin/python"
    command = [python, HERE / "peers" / f"on_{name}.py", str(JOBS[name])]
    done = subprocess.run(command, env=os.environ | environ, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def one_round(name: str, servers: tuple[stage.DurablePostgres, stage.Redis]) -> Figures:
    with ScriptedModel() as model:
        script(model)
        if name == "seams":
            with stage.service(servers, model=model, composition=json.dumps(ROWS)) as fleet:
                return seams(fleet)
        postgres, redis = servers
        redis.flush()
        places = {"REDIS_URL": redis.url, "POSTGRES_URL": postgres.new_database(), "MODEL_URL": model.url}
        return peer(name, places | {"TEMPORAL": f"{os.environ['PEERS']}/temporal/bin/temporal"})


def measure(rounds: int = 5, names: tuple[str, ...] = tuple(JOBS)) -> dict[str, Figures]:
    """Each one's medians over the rounds."""
    taken: dict[str, list[Figures]] = {name: [] for name in names}
    with stage.servers() as servers:
        for _ in range(rounds):
            for name in names:
                taken[name].append(figures := one_round(name, servers))
                print(name, {key: round(value, 1) for key, value in figures.items()}, file=sys.stderr)
    return {name: {key: statistics.median(each[key] for each in all) for key in all[0]} for name, all in taken.items()}


if __name__ == "__main__":
    stage.report(measure(int(sys.argv[1]) if sys.argv[1:] else 5, tuple(sys.argv[2:] or JOBS)))
