"""A set: the workflows, schedules and limits that one folder declares, and what applying it has changed."""

from typing import Literal

from pydantic import Field

from seams.records.base import Line, Name, Record, Request
from seams.records.limits import LimitSpec
from seams.records.python_workflows import PythonWorkflow
from seams.records.schedules import ScheduleSpec
from seams.records.workflows import WorkflowSpec

MAX_OF_A_KIND = 500

Declared = Literal["workflow", "schedule", "limit"]


class SetSpec(Request):
    """Each by its name."""

    workflows: dict[Name, WorkflowSpec] = Field(default={}, max_length=MAX_OF_A_KIND)
    python_workflows: dict[Name, PythonWorkflow] = Field(default={}, max_length=MAX_OF_A_KIND)
    schedules: dict[Line, ScheduleSpec] = Field(default={}, max_length=MAX_OF_A_KIND)
    limits: dict[Line, LimitSpec] = Field(default={}, max_length=MAX_OF_A_KIND)


class Change(Record):
    kind: str
    """`workflow`, `schedule` or `limit`."""
    name: str
    change: str
    """`created`, `updated`, `unchanged` or `removed`; or `left`, for what only pruning would remove."""


class AppliedSet(Record):
    name: str
    changes: list[Change]
    warnings: list[str] = []
