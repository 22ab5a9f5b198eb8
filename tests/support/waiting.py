"""Waiting for a condition, with a deadline."""

import asyncio
import inspect
import time


def _pauses(condition, timeout):
    began = time.monotonic()
    while (waited := time.monotonic() - began) < timeout:
        yield min(0.01 + waited / 4, 0.3)  # each look takes processor time from what it waits for
    code = getattr(condition, "__code__", None)
    what = f"The condition at {code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
    raise TimeoutError(f"{what} did not hold within {timeout} s")


def until(condition, timeout=30):
    """The first truthy value of `condition()`."""
    pauses = _pauses(condition, timeout)
    while not (value := condition()):
        time.sleep(next(pauses))
    return value


async def until_async(condition, timeout=30):
    """The first truthy value of `condition()`, which may be a coroutine function."""
    pauses = _pauses(condition, timeout)
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        await asyncio.sleep(next(pauses))
