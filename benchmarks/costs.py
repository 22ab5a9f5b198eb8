"""Where the time goes: each process's milliseconds of processor, and the commits, for one job and for one step."""

import json
import time
from collections.abc import Callable

import compare
import psutil
import stage
from peers import work
from support.model import ScriptedModel


def measure() -> dict[str, dict[str, float]]:
    with ScriptedModel() as model, stage.servers() as servers:
        compare.script(model)
        with stage.service(servers, model=model, composition=json.dumps(compare.ROWS)) as fleet:
            fleet.worker("worker", "--job-slots", work.SLOTS)
            http, (scheduler, api, worker) = stage.Http(fleet), (psutil.Process(role.pid) for role in fleet.roles)

            def used() -> dict[str, float]:
                [keeper], (postgres, redis) = stage.keepers(fleet.folder), (each.process.pid for each in servers)
                groups = {"api": [api], "worker": [worker], "scheduler": [scheduler], "keeper": [keeper]}
                groups |= {"postgres": stage.family(postgres), "redis": stage.family(redis)}
                seconds = {name: stage.cpu_seconds(group) for name, group in groups.items()}
                seconds |= {"bash": sum(keeper.cpu_times()[2:4]), "client and model": time.process_time()}
                commits = stage.sql(fleet, "SELECT txid_current()")
                return {name: each * 1000 for name, each in seconds.items()} | {"commits": commits}

            def each_of(count: int, do: Callable[[], object]) -> dict[str, float]:
                do()
                before = used()
                do()
                return {name: round((after - before[name]) / count, 2) for name, after in used().items()}

            def in_a_row(count: int, path: str, body: object) -> Callable[[], object]:
                return lambda: [compare.run(http, path, body) for _ in range(count)]

            return {
                "a job under load": each_of(1000, lambda: compare.run_many(fleet, 1000)),
                "a lone job": each_of(200, in_a_row(200, "/jobs", compare.JOB)),
                "a step": each_of(4 * work.STEPS, in_a_row(4, "/turns", {"text": "steps"})),
            }


if __name__ == "__main__":
    stage.report(measure())
