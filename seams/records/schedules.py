"""Schedules, as users state them and as the API shows them."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from pydantic import AwareDatetime, ConfigDict, Field, field_validator, model_validator

from seams.records.base import Count, Line, Name, Record, Request
from seams.records.durations import Duration
from seams.records.ids import RunId, ScheduleId, SessionId
from seams.records.options import JobSpec, NewTurn
from seams.records.runs import State

TIMINGS = frozenset({"in", "at", "every", "cron"})
TARGETS = frozenset({"job", "turn", "workflow"})


class Overlap(StrEnum):
    """What an occurrence does while the run of an earlier one has not ended."""

    SKIP = "skip"
    QUEUE = "queue"
    ALLOW = "allow"
    REPLACE = "replace"


class CatchUp(StrEnum):
    """Which of the occurrences that passed while the service was down still run."""

    LATEST = "latest"
    ALL = "all"
    NONE = "none"


class Timing(Request):
    in_: Duration | None = Field(default=None, alias="in")
    at: datetime | None = None
    """A time without an offset is in `tz`."""
    every: Duration | None = None
    cron: Line | None = None
    tz: Line = "UTC"
    until: datetime | None = None
    """No occurrence comes after this time."""

    @model_validator(mode="after")
    def _one_timing(self) -> Self:
        if sum(field is not None for field in (self.in_, self.at, self.every, self.cron)) != 1:
            raise ValueError("Give exactly one of in, at, every and cron.")
        return self


class ScheduledTurn(NewTurn):
    session_id: Line | None = None
    """The session to send the message to. Without one, each occurrence starts a new session."""

    @field_validator("images", mode="before")
    @classmethod
    def _has_none(cls, images: Any) -> Any:
        if images:
            raise ValueError("a schedule keeps none. Send the files with `upload`, and have the agent read them")
        return images


class ScheduledWorkflow(Request):
    """The name of a kept workflow, with its inputs; or a whole workflow."""

    model_config = ConfigDict(extra="allow")

    name: Name | None = None
    inputs: dict[str, Any] = {}
    steps: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _named_or_whole(self) -> Self:
        if not self.steps and (self.model_extra or not self.name):
            raise ValueError("give the name of a kept workflow and its inputs, or else a whole workflow with steps")
        return self


class Recurrence(Timing):
    overlap: Overlap = Overlap.SKIP
    catch_up: CatchUp = CatchUp.LATEST
    jitter: Duration | None = None
    """Each run starts up to this long after its due time."""
    count: Count | None = None
    """It ends after this many runs."""


class ScheduleSpec(Recurrence):
    name: Line | None = None
    job: JobSpec | None = None
    turn: ScheduledTurn | None = None
    workflow: ScheduledWorkflow | None = None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if sum(target is not None for target in (self.job, self.turn, self.workflow)) != 1:
            raise ValueError("Give exactly one of job, turn and workflow.")
        return self


class Preview(Timing):
    after: datetime | None = None
    count: int = Field(default=5, ge=1, le=1000)


class Coming(Record):
    next: list[AwareDatetime]
    warnings: list[str] = []
    """Where the cron line will not do what it seems to say."""


class Backfill(Request):
    start: datetime
    end: datetime
    """Both ends are included. A time without an offset is in the schedule's zone."""


class Outcome(Record):
    """What has come of an occurrence."""

    run_id: RunId
    due_at: AwareDatetime | None = None
    state: State
    reason: str | None = None
    exit_code: int | None = None
    cause: str | None = None
    """Why it did not succeed, in a line: its error, or the last that it printed."""


class Pause(Record):
    paused_at: AwareDatetime
    resumed_at: AwareDatetime | None = None


class Schedule(Record):
    id: ScheduleId
    name: str | None = None
    state: str
    """`active`, `paused` or `ended`."""
    at: AwareDatetime | None = None
    every: float | None = None
    cron: str | None = None
    tz: str
    until: AwareDatetime | None = None
    overlap: Overlap
    catch_up: CatchUp
    jitter: float | None = None
    count: int | None = None
    job: dict[str, Any] | None = None
    """Its options, less `env`; the same for `turn` and `workflow`."""
    turn: dict[str, Any] | None = None
    workflow: dict[str, Any] | None = None
    variables: list[str] = []
    """The names in the `env` of its job or its turn."""
    next: list[AwareDatetime]
    """The coming instants."""
    error: str | None = None
    """Why it does not fire: this release cannot read it. Its timing, policies and target then say nothing."""
    warnings: list[str] = []
    """Where its cron line will not do what it seems to say."""
    fired: int = 0
    last_run_id: RunId | None = None
    recent: list[Outcome] = []
    """Its last five runs and skips, the latest first."""
    pauses: list[Pause] = []
    """Its last hundred, the latest first. Only where one schedule is asked for."""
    owner_id: SessionId | None = None
    """The session whose agent made it."""
    created_by: str | None = None
    created_at: AwareDatetime
