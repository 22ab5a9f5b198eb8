"""A run, and the states that it moves through."""

from datetime import timedelta
from enum import StrEnum
from math import ceil
from typing import Any

from pydantic import AwareDatetime, Field

from seams.records.base import Record
from seams.records.durations import format_duration
from seams.records.ids import RunId, ScheduleId, SessionId


class Kind(StrEnum):
    JOB = "job"
    TURN = "turn"
    WORKFLOW = "workflow"
    GATE = "gate"
    UPLOAD = "upload"


class State(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"

    @property
    def final(self) -> bool:
        return self not in MOVES


MOVES = {
    State.WAITING: {State.WAITING, State.QUEUED, State.RUNNING, State.FAILED, State.CANCELLED, State.SKIPPED},
    State.QUEUED: {State.WAITING, State.QUEUED, State.RUNNING, State.FAILED, State.CANCELLED, State.SKIPPED},
    State.RUNNING: {State.WAITING, State.QUEUED, State.RUNNING, State.SUCCEEDED, State.FAILED, State.CANCELLED},
}


class Reason(StrEnum):
    """Why a run waits, or how it ended. Later releases may add to these, so a Run carries a plain string."""

    NO_WORKER = "no-worker"
    DEPENDENCY = "dependency"
    LIMIT = "limit"
    RETRY = "retry"
    SESSION_BUSY = "session-busy"
    APPROVAL = "approval"
    JOB = "job"
    CHILD = "child"
    SLEEP = "sleep"
    SIGNAL = "signal"
    BUDGET = "budget"
    WORKER_LOST = "worker-lost"

    EXIT = "exit"
    TIMEOUT = "timeout"
    LOST = "lost"
    MEMORY = "memory"
    DENIED = "denied"
    MODEL = "model"
    OUTPUT = "output"
    CHECK = "check"
    ERROR = "error"

    CONDITION = "condition"
    WHEN = "when"
    OVERLAP = "overlap"
    MISSED = "missed"


class Stream(StrEnum):
    STDOUT = "stdout"
    STDERR = "stderr"


class Output(Record):
    preview: str = ""
    bytes: int = 0
    locator: str | None = None
    """Null when the preview is all of it."""


class Usage(Record):
    input_tokens: int = 0
    """All of the prompt, cached or not."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0
    """In US dollars, as the provider reports it or from the model's prices."""
    estimated: bool = Field(default=False, exclude_if=lambda estimated: not estimated)
    """A server reported no count, so some of these tokens are an estimate."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        sums = {name: getattr(self, name) + getattr(other, name) for name in Usage.model_fields}
        return Usage(**sums | {"estimated": self.estimated or other.estimated})


class ModelTrouble(Record):
    """Why a turn has no answer from its model yet."""

    cause: str
    attempt: int
    """The one that has failed, or that is silent."""
    attempts: int
    """How many it gets, if they all go this way."""
    next_try_at: AwareDatetime | None = None
    """For a silent one, if it stays so. Null if that is not known, or if there is no next."""
    silent: bool = False
    """The attempt has not failed, and may yet be answered."""

    def sentence(self, now: float) -> str:
        if self.silent and self.attempts == 1:
            return self.cause
        said = f"{self.cause} {'This is' if self.silent else 'That was'} attempt {self.attempt} of {self.attempts}."
        if not self.next_try_at:
            return said
        if (seconds := self.next_try_at.timestamp() - now) <= 0:
            return f"{said} It is being asked again."
        left = format_duration(timedelta(seconds=ceil(seconds)))
        return f"{said} {'If it stays silent, the' if self.silent else 'The'} next try is in {left}."


class Result(Record):
    """What an attempt left behind."""

    error: str | None = None
    provider: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    peak_memory: int | None = None
    """In bytes, of a job on its worker's own machine."""
    cpu_time: float | None = None
    """Its seconds of processor time."""
    stdout: Output | None = None
    stderr: Output | None = None
    answer: str | None = None
    output: Any = None
    output_locator: str | None = None
    """Where a function's value is instead, as JSON, if it is large."""
    traceback: str | None = None
    """Of the exception that ended a function."""
    unsent: bool = False
    """The spill store failed, so part of the output is still on the worker, which sends it once it can."""
    cut: bool = False
    """Part of the output is lost for good: it passed the cap, the worker's disk filled, or its spool was deleted."""
    may_still_run: bool = False
    """It was cancelled while its worker was lost, and nothing has confirmed that its command has ended.

    A workflow has it while one of its jobs does, though not in listings.
    """
    kept_from: RunId | None = None
    """Of a step that a workflow's retry did not run again: the run that did the work."""
    missed_until: AwareDatetime | None = None
    """Of a skip that stands for a range of occurrences: the last of them. `due_at` is the first."""

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Run(Result):
    id: RunId
    kind: Kind
    name: str | None = None
    tags: list[str] = []
    state: State
    reason: str | None = None
    attempt: int = 1
    priority: int = 0
    worker: str | None = None
    created_at: AwareDatetime
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    parent_id: RunId | None = None
    retry_of: RunId | None = None
    schedule_id: ScheduleId | None = None
    due_at: AwareDatetime | None = None
    submitted_by: str | None = None
    cancelled_by: str | None = None
    """Set as soon as a cancel is asked for, which for a running job is before it has ended."""
    command: str | list[str] | None = None
    commit: str | None = None
    """Of `repo`, at which its folder began. A run with `start_from` has that of the run that it names."""
    function: str | None = None
    """Of a task or a Python workflow: `FILE.py:NAME`."""
    waits_at: str | None = None
    """Of a Python workflow: the line at which it waits, and the call."""
    item: Any = None
    """Of a run in a workflow's fan-out: its entry of `for_each`."""
    session_id: SessionId | None = None
    text: str | None = None
    """The start of a turn's message."""
    usage: Usage | None = None
    """A turn's own, and its children's."""
    model_trouble: ModelTrouble | None = None
    """Of a turn, while its model fails or is silent."""
    folder_note: str | None = None
    """Why its session's folder has no current snapshot, or waits for one. Not in listings."""
    warnings: list[str] = []
    """Only in the answer that starts a workflow, or retries a run of one: where that may not do what it seems to."""


class Attempt(Result):
    attempt: int
    reason: str | None = None
    worker: str | None = None
    started_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None


class Options(Record):
    """What a run was asked to do."""

    options: dict[str, Any]
    """Those that a job can have and that are not at their defaults, less `env`. Durations are in seconds."""
    variables: list[str] = []
    """The names in `env`."""


class Verdict(Record):
    """One live worker's answer to a run's needs."""

    worker: str
    capable: bool
    reasons: list[str] = []


class Why(Record):
    run: Run
    summary: str
    """The state in a sentence or two, with what would move the run on."""
    workers: list[Verdict] = []
