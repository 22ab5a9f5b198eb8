"""With 10 and with 100,000 schedules stored: what an idle scheduler costs, and how late a due run starts."""

import statistics
import sys
import time
from collections import Counter
from contextlib import suppress

import stage
from support.waiting import until

SIZES = (10, 100_000)
IDLE_SECONDS = 20
TICKING, TICKS = 10, 30
JOB = {"command": "true"}


def at(stored: int) -> dict[str, float]:
    with stage.service() as fleet:
        scheduler, http = fleet.roles[0], stage.Http(fleet)
        fleet.worker("worker", "--job-slots", stage.SLOTS)
        http("POST", "/schedules", {"every": "30d", "job": JOB})
        stage.copy_row(fleet, "schedules", "true", stored - 1, id=stage.copied_id("sch"), next_at="next_at + n")
        idle = stage.share_of_a_core(stage.family(scheduler.pid), IDLE_SECONDS)

        for _ in range(TICKING):
            http("POST", "/schedules", {"every": 1, "count": TICKS, "overlap": "allow", "catch_up": "all", "job": JOB})
            time.sleep(1 / TICKING)
        time.sleep(TICKS)
        with suppress(TimeoutError):
            until(lambda: stage.sql(fleet, "SELECT count(finished_at) FROM runs") >= TICKING * TICKS, 60)
        states = stage.sql(fleet, "SELECT array_agg(concat_ws(' ', state, reason)) FROM runs") or []
        assert Counter(states) == {"succeeded": TICKING * TICKS}, f"{Counter(states)}\n{fleet.logs()}"
        late = stage.sql(fleet, "SELECT array_agg(1000 * (started_at - due_at)) FROM runs")
    return {
        "idle_share_of_a_core": idle,
        "late_median_ms": statistics.median(late),
        "late_p99_ms": statistics.quantiles(late, n=100, method="inclusive")[98],
    }


def measure(sizes: tuple[int, ...] = SIZES) -> dict[int, dict[str, float]]:
    return {size: at(size) for size in sizes}


if __name__ == "__main__":
    stage.report(measure(tuple(map(int, sys.argv[1:])) or SIZES))
