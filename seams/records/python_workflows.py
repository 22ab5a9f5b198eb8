"""A workflow that is a Python function, as users state it, and the calls that it makes."""

from typing import Any, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from seams.records.base import Line, Record, Request
from seams.records.functions import FunctionCall, ModuleName
from seams.records.ids import RunId
from seams.records.options import RunOptions
from seams.records.runs import State
from seams.records.schedules import Recurrence

MAX_CALLS = 200_000
MAX_AWAITED = 10_000
"""Handles in one `first`."""
MAX_SIGNAL_BYTES = 256 * 1024
MAX_UNREAD_SIGNALS = 10_000

_FOR_CHILDREN = ("save", "fetch", "repo", "ref", "repo_secret", "setup", "start_from")


class PythonWorkflow(RunOptions):
    """Its options are those of its own process. `timeout` is for the whole workflow."""

    function: FunctionCall
    description: str | None = Field(default=None, max_length=2000)
    input_schema: dict[str, Any] | None = None
    """A JSON Schema, which the inputs must fit."""
    schedule: Recurrence | None = None
    """It takes effect when the workflow is kept."""

    @model_validator(mode="after")
    def _has_no_files(self) -> Self:
        if given := [name for name in _FOR_CHILDREN if getattr(self, name, None)]:
            raise ValueError(f"{', '.join(given)}: a workflow keeps no folder. Give this to one of its calls.")
        return self


class Correction(Request):
    """The code with which a retry goes on."""

    code: Line
    module: ModuleName
    options: dict[str, Any] = {}
    """Those that the corrected function declares. They replace the run's."""


class Call(Request):
    """What a workflow's process asks of its worker."""

    verb: Literal[
        "run", "ask", "call", "workflow", "approve", "cancel", "step", "recall", "sleep", "first", "receive", "wait",
        "read",
    ]  # fmt: skip
    number: int = Field(default=0, ge=0, lt=MAX_CALLS)
    """Its place among the recorded calls. `wait`, `read` and `recall` are not recorded."""
    key: str = Field(default="", pattern=r"^[0-9a-f.]{0,60}$")
    """The same for the same call in a replay or a retry."""
    label: str = Field(default="", max_length=300)
    line: str = Field(default="", max_length=400)
    position: int = 0
    """How often the function has turned to its `Flow`, this time included."""
    body: dict[str, Any] = {}
    runs: list[Line] = Field(default=[], max_length=MAX_AWAITED)
    seconds: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class RecordedCall(Record):
    """A call, and what has come of it."""

    number: int
    label: str
    line: str
    state: State
    """That of its run, if it has started one. So are the next four."""
    reason: str | None = None
    exit_code: int | None = None
    created_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    run_id: RunId | None = None
    deadline: AwareDatetime | None = None
    """When its sleep or its timeout ends."""
    value: str | None = None
    """The start of what it gave, as JSON."""
    error: str | None = None
    kept: bool = False
    """A retry took its outcome from an earlier run."""
