"""The tasks and workflows that `functions.py` times. They are apart, since each task imports its file."""

import time

from seams import Flow, task, workflow


@task
def nothing() -> int:
    return 0


def instant() -> int:
    return 0


@workflow
def steps(flow: Flow, count: int) -> int:
    return sum(flow.step(instant) for _ in range(count))


@workflow
def calls(flow: Flow, count: int) -> int:
    return sum(flow.call(nothing).result() for _ in range(count))


@workflow
def late_calls(flow: Flow, earlier: int, count: int) -> float:
    """The milliseconds that a call takes after so many earlier ones, which are steps to save time."""
    for _ in range(earlier):
        flow.step(instant)
    began = flow.step(time.time)
    calls(flow, count)
    return (flow.step(time.time) - began) / count * 1000


@workflow
def sleeper(flow: Flow) -> None:
    flow.sleep("1d")
