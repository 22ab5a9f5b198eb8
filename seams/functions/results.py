"""What `result()` gives for a run that has ended, in a workflow and in the client."""

import json
from typing import Any

from seams.errors import RunFailed, SeamsError, TooLarge
from seams.records.functions import MAX_VALUE_BYTES
from seams.records.runs import Run, State


def locator_of_result(run: Run) -> str | None:
    """Where the result is, if the run does not hold it. Raises unless there is a whole one."""
    if run.state is not State.SUCCEEDED:
        raise RunFailed(run)
    if run.function or not run.stdout:
        return run.output_locator
    if run.unsent or run.cut:
        raise SeamsError(f"The output of {run.id} is not all there. {run.error or ''}".strip())
    if run.stdout.bytes > MAX_VALUE_BYTES:
        raise TooLarge(f"result() gives up to {MAX_VALUE_BYTES >> 20} MiB. The output is at {run.stdout.locator}.")
    return run.stdout.locator


def result_in(run: Run, stored: str | None) -> Any:
    """`stored` is the text at its locator."""
    if run.function:
        return run.output if stored is None else json.loads(stored)
    if run.stdout:
        return run.stdout.preview if stored is None else stored
    return run.answer if run.output is None else run.output
