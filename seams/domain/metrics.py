"""What the fleet counts and times. Every process adds to the same totals in the ledger."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

SECONDS = (
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    60,
    300,
    900,
    3600,
    14_400,
    86_400,
    float("inf"),
)


@dataclass(frozen=True, eq=False)
class Measure:
    name: str
    help: str
    labels: tuple[str, ...]
    timed: bool = False
    """A histogram of seconds, and not a counter."""


class Series(NamedTuple):
    measure: str
    labels: tuple[str, ...]
    bucket: str
    """The upper bound of a histogram's bucket, or empty for the sum."""


def amounts(measure: Measure, value: float, labels: tuple[str | None, ...]) -> list[tuple[Series, float]]:
    texts = tuple(f"{label or '':.100}" for label in labels)
    total = (Series(measure.name, texts, ""), max(value, 0))
    if not measure.timed:
        return [total]
    return [total, (Series(measure.name, texts, str(SECONDS[bisect_left(SECONDS, value)])), 1)]


FINISHED = Measure("seams_runs_finished", "Runs that have ended.", ("kind", "state", "reason"))
LOST = Measure("seams_runs_lost", "Attempts of jobs whose outcome is unknown, and turns whose worker died.", ("kind",))
TOKENS = Measure("seams_model_tokens", "Tokens that models have read and written.", ("agent", "direction"))
SPEND = Measure("seams_model_spend_usd", "What models have cost, at their configured prices.", ("agent",))
START_TIME = Measure("seams_run_start_seconds", "From a run's creation to its first start.", ("kind",), timed=True)
RUN_TIME = Measure("seams_run_seconds", "From a run's first start to its end.", ("kind",), timed=True)
MODEL_TIME = Measure("seams_model_seconds", "A model's answer, retries included.", ("model",), timed=True)
TOOL_TIME = Measure("seams_tool_seconds", "A call of a tool.", ("tool",), timed=True)

MEASURES = (FINISHED, LOST, TOKENS, SPEND, START_TIME, RUN_TIME, MODEL_TIME, TOOL_TIME)
