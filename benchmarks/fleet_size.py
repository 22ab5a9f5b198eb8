"""Fleets of light workers on one PostgreSQL behind PgBouncer: `benchmarks/run fleet_size [WORKERS...]`."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import psycopg
import stage
from redis import from_url
from support.fleet import Fleet
from support.servers import PgBouncer, Redis
from support.waiting import until

from seams.ledger import Ledger, Origin, jobs, runs
from seams.ledger import fleet as members
from seams.records.fleet import WorkerFacts
from seams.records.options import JobSpec
from seams.records.runs import Result
from seams.runtime import open_files

IN_A_PROCESS = 250
IDLE_SECONDS = 12
MOST_WHEN_IDLE = 0.75
"""Of the machine. With less to spare, the figures would be those of its run queue."""
JOBS = 300
UNSERVED_ROUTES = 20
LISTS = ("/runs", "/runs?state=waiting", "/status", "/stats", "/workers?brief=true", "/workers")


class Pooler(PgBouncer):
    def command(self) -> list[Any]:
        settings = self.folder / "pgbouncer.ini"
        settings.write_text(settings.read_text().replace("default_pool_size = 5", "default_pool_size = 20"))
        with settings.open("a") as file:
            file.write("server_login_retry = 1\n")  # by default it leaves a server alone for 15 s after a failure
        return super().command()


@contextmanager
def light_workers(fleet: Fleet, count: int) -> Iterator[list[psutil.Process]]:
    with ExitStack() as stack:
        started = []
        for first in range(0, count, IN_A_PROCESS):
            command = [sys.executable, Path(__file__).with_name("light_workers.py"), str(first)]
            environ = fleet.environ | {"SEAMS_HOME": str(fleet.folder / f"light-{first}")}
            log = stack.enter_context((fleet.folder / f"light-{first}.log").open("w"))
            size = str(min(IN_A_PROCESS, count - first))
            process = stack.enter_context(subprocess.Popen([*command, size], env=environ, stderr=log))
            stack.callback(process.kill)
            started.append(psutil.Process(process.pid))

        def joined() -> bool:
            assert all(each.status() != psutil.STATUS_ZOMBIE for each in started), Path(log.name).read_text()
            return renewed_since(fleet, 0) == count

        until(joined, 180)
        yield started


def renewed_since(fleet: Fleet, moment: float) -> int:
    with suppress(psycopg.OperationalError):
        return stage.sql(fleet, f"SELECT count(*) FROM workers WHERE expires_at - 10 > {moment}")
    return 0


def one_fleet(count: int) -> dict[str, float]:
    with ExitStack() as stack:
        postgres, redis = stack.enter_context(stage.DurablePostgres()), stack.enter_context(Redis())
        pooler = stack.enter_context(Pooler(postgres))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="seams-benchmark-"))
        fleet = stack.enter_context(Fleet(folder, pooler.new_database(), redis.url))
        fleet.scheduler()
        fleet.api()
        lights, http = stack.enter_context(light_workers(fleet, count)), stage.Http(fleet)
        broker = stack.enter_context(from_url(redis.url))

        def used() -> dict[str, float]:
            servers = {"postgres": postgres, "pgbouncer": pooler, "redis": redis}
            spent = {name: stage.cpu_seconds(stage.family(each.process.pid)) for name, each in servers.items()}
            counted = "SELECT ({})::float FROM pg_stat_database WHERE datname = current_database()".format
            return spent | {
                "workers": stage.cpu_seconds(lights),
                "transactions": stage.sql(fleet, counted("xact_commit")),
                "pages": stage.sql(fleet, counted("blks_hit + blks_read")),
                "writes": stage.sql(fleet, "SELECT txid_current()"),
                "seconds": time.monotonic(),
            }

        def during(work: Callable[[], object]) -> dict[str, float]:
            before = used()
            work()
            return {name: after - before[name] for name, after in used().items()}

        def run(**options: str) -> None:
            made = http("POST", "/jobs", {"command": "true", **options})
            assert http("GET", f"/runs/{made['id']}?wait=60")["state"] == "succeeded"

        time.sleep(5)
        idle = during(lambda: time.sleep(IDLE_SECONDS))
        rates = {name: each / idle["seconds"] for name, each in idle.items() if name != "seconds"}
        cores = sum(rates[name] for name in ("postgres", "pgbouncer", "redis", "workers"))
        if cores > MOST_WHEN_IDLE * psutil.cpu_count():
            sys.exit(f"{count} idle workers and their servers take {cores:.1f} cores. This machine is too small.")
        found = {f"idle {name} a second": each for name, each in rates.items()}
        found["redis clients"] = broker.info("clients")["connected_clients"]
        found["claim ms"] = claim_ms(fleet)
        kinds = {"plain": {}, "routed": {"provider": "bash-local"}, "on a volume": {"volume": "light-1"}}
        for kind, options in kinds.items():
            run(**options)
            time.sleep(3)  # for each worker to take up the route
            times: list[float] = []
            busy = during(lambda: times.append(stage.median_ms(lambda: run(**options), JOBS)))  # noqa: B023
            beyond_idle = {name: (busy[name] - rate * busy["seconds"]) / JOBS for name, rate in rates.items()}
            found[f"{kind} job: ms to its result"], found[f"{kind} job: writes"] = times[0], beyond_idle["writes"]
            found[f"{kind} job: pages read"] = beyond_idle["pages"]
            found |= {f"{kind} job: ms of {name}": beyond_idle[name] * 1000 for name in ("postgres", "redis")}

        found["restart: seconds until all have renewed"], found["restart: given up"] = restart(fleet, postgres, count)
        run()

        unserved = fleet.job("true", labels={"pool": "first"})
        declined = "SELECT count(*) FROM declines"
        found["new route: seconds until all have declined"] = stage.timed(
            lambda: until(lambda: stage.sql(fleet, declined) == count, 120)
        )
        found |= reads_ms(fleet, lights, unserved["id"])
        print(count, figures := {name: round(value, 2) for name, value in found.items()}, file=sys.stderr)
        return figures


def reads_ms(fleet: Fleet, lights: list[psutil.Process], unserved: str) -> dict[str, float]:
    """The workers stay in the ledger, but end here: in a real fleet they would not take the API's cores."""
    for each in lights:
        each.kill()
    time.sleep(1)
    stage.sql(fleet, "UPDATE workers SET expires_at = expires_at + 3600")
    for number in range(1, UNSERVED_ROUTES):
        fleet.job("true", labels={"pool": str(number)})
    stage.sql(
        fleet,
        "INSERT INTO declines (worker_id, route, reasons) SELECT said.worker_id, runs.route, said.reasons"
        f" FROM declines said, runs WHERE runs.finished_at IS NULL AND runs.id <> '{unserved}'",
    )
    stage.sql(fleet, "ANALYZE")  # as autovacuum would within a minute
    time.sleep(3)
    http, paths = stage.Http(fleet), {"why": f"/runs/{unserved}/why", **{path: path for path in LISTS}}
    return {f"{name} ms": stage.median_ms(partial(http, "GET", path), 9, 0.05) for name, path in paths.items()}


def claim_ms(fleet: Fleet) -> float:
    """Of the transition alone, on a route that only the claimant knows of."""
    claimant, spec = members.Claimant("wrk_timed", "timed", "timed", "timed"), JobSpec(command="true", volume="timed")
    with closing(Ledger(fleet.environ["SEAMS_LEDGER_URL"])) as ledger:
        ledger.write(members.join, claimant, WorkerFacts(volume="timed", snapshots=True), 600)
        route, seconds = ledger.write(jobs.submit_jobs, [spec] * 100, Origin("timed"))[0].route, []
        for _ in range(100):
            began = time.perf_counter()
            run = ledger.write(runs.claim, claimant, [route]).run
            seconds.append(time.perf_counter() - began)
            ledger.write(jobs.finish_job, runs.Claim.of(run), jobs.Ending(Result(exit_code=0)))
        ledger.write(runs.leave, claimant)
    return statistics.median(seconds) * 1000


def restart(fleet: Fleet, postgres: stage.DurablePostgres, count: int) -> tuple[float, int]:
    """From the moment that PostgreSQL accepts connections again, after a crash and five seconds away."""
    postgres.stop()
    time.sleep(5)
    postgres.start()
    back = time.time()
    until(lambda: renewed_since(fleet, back) == count, 180)
    seconds = time.time() - back
    time.sleep(12)
    return seconds, fleet.logs().count("is given up")


def measure(sizes: tuple[int, ...] = (8, 200, 1000)) -> dict[int, dict[str, float]]:
    open_files.raise_limit(65_536)
    return {count: one_fleet(count) for count in sizes}


if __name__ == "__main__":
    stage.report(measure(tuple(map(int, sys.argv[1:])) or (8, 200, 1000)))
