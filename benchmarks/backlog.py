"""What submitting, claiming and listing cost with ten thousand runs in the ledger, and with a million."""

import sys
import time

import redis
import stage
from support.fleet import Fleet
from support.waiting import until

SIZES = (10_000, 1_000_000)
JOB = {"command": "true"}
CLAIMED = 1000
LISTS = (
    "/runs",
    "/runs?state=failed",
    "/runs?state=succeeded",
    "/runs?state=queued&state=running&state=waiting",
    "/runs?kind=turn",
    "/runs?name=rare",
    "/runs?tag=rare",
    "/runs?reason=timeout",
    "/runs?q=rare",
    "/runs?worker=rare",
    "/runs?submitted_by=rare",
    "/runs?since=2000-01-01&until=2001-01-01",
    "/runs?state=failed&ended_since=10m",
    "/stats",
)


def _fill(fleet: Fleet, count: int, finished: bool) -> None:
    """Copies of one real run, which is first made older than all that follow."""
    first = fleet.job("true")
    if finished:
        worker = fleet.worker("first")
        fleet.finish(first)
        worker.stop()
    times = {name: f"{name} - n / 1000.0" for name in ("created_at", "finished_at")}
    stage.copy_row(fleet, "runs", "true", count - 1, id=stage.copied_id("run"), **times)


def _ms_a_claim(fleet: Fleet) -> float:
    """A worker's whole time for a job, of which the claim is the only part that looks through the backlog."""
    since = time.time()
    worker = fleet.worker()
    ended = f"FROM runs WHERE finished_at > {since}"
    until(lambda: time.sleep(0.5) or stage.sql(fleet, f"SELECT count(*) {ended}") >= CLAIMED, 120)
    worker.stop()
    return stage.sql(fleet, f"SELECT 1000 * (max(finished_at) - min(finished_at)) / count(*) {ended}")


def at(count: int, finished: bool) -> dict[str, float]:
    with stage.servers() as servers, stage.service(servers) as fleet:
        _fill(fleet, count, finished)
        http = stage.Http(fleet)
        figures = {path: stage.median_ms(lambda path=path: http("GET", path), 15) for path in LISTS}
        figures["submit_ms"] = stage.median_ms(lambda: http("POST", "/jobs", JOB), CLAIMED)
        with redis.Redis.from_url(servers[1].url) as broker:
            figures["redis_megabytes"] = broker.info("memory")["used_memory"] / 1e6
        return figures | {"claim_ms": _ms_a_claim(fleet)}


def measure(sizes: tuple[int, ...] = SIZES) -> dict[str, list[dict[str, float]]]:
    return {state: [at(size, state == "finished") for size in sizes] for state in ("queued", "finished")}


if __name__ == "__main__":
    stage.report(measure(tuple(map(int, sys.argv[1:])) or SIZES))
