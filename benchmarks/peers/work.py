"""The work that every peer does, and the way in which each is timed. A peer prints its figures as one line of JSON."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable

SLOTS = 16
WARM_UP = 100
LATENCY_SAMPLES = 60
LATENCY_PAUSE = 0.033
"""No multiple of any peer's polling interval."""
STEPS = 50


def job() -> int:
    return subprocess.run(["bash", "-c", "true"], capture_output=True, check=True).returncode


def measure(run_many: Callable[[int], None], run_one: Callable[[], object], jobs: int) -> dict[str, float]:
    """`run_many` submits each job by itself, and returns when all have their results."""
    run_many(WARM_UP)
    seconds = []
    for _ in range(LATENCY_SAMPLES):
        time.sleep(LATENCY_PAUSE)
        began = time.perf_counter()
        run_one()
        seconds.append(time.perf_counter() - began)
    began = time.perf_counter()
    run_many(jobs)
    return {"jobs_a_second": jobs / (time.perf_counter() - began), "latency_ms": statistics.median(seconds) * 1000}


def step_ms(run_turn: Callable[[], object]) -> float:
    """Of a turn of `STEPS` steps."""
    seconds = []
    for _ in range(4):
        began = time.perf_counter()
        run_turn()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:]) / STEPS * 1000


def ms_each(run_many: Callable[[int], object], count: int) -> float:
    run_many(WARM_UP // 2)
    began = time.perf_counter()
    run_many(count)
    return (time.perf_counter() - began) / count * 1000


def report(figures: dict[str, float]) -> None:
    print(json.dumps(figures), flush=True)
