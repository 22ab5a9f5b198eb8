"""A run, as the ledger holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from pydantic import BaseModel, SkipValidation

from seams.ledger.runs.tables import runs
from seams.records.base import Record
from seams.records.events import Source
from seams.records.ids import RunId, SessionId
from seams.records.runs import Kind, State


class Memo(Record):
    """What the service notes about a run, beside what its owner asked for."""

    source: SkipValidation[Source] = "user"
    """Who sent a turn's message."""
    begun: bool = False
    """The turn's message is in the session's log."""
    budget: dict[str, Any] | None = None
    model_failures: int = 0
    """In a row, when the turn parked to try again later."""
    model_trouble: dict[str, Any] | None = None
    troubled_epoch: int = 0
    """The claim that noted it. A later one may be that of a released worker, which would never take it back."""
    serial: bool = False
    """It runs after the earlier runs of its schedule."""
    collected: bool = False
    """Its owner knows how it ended, and need not be told."""
    trace: str | None = None
    """The `traceparent` of the span in which it was created."""
    item: Any = None
    """Of a run in a fan-out."""
    results: tuple[str, ...] = ()
    """The fan-outs, each as `RUN/STEP`, whose results it finds in `$SEAMS_RESULTS`."""
    movable: bool = False
    """A workflow's turn whose folder nothing else uses, so that it may go on in another."""
    moved: bool = False
    """It has, and its files are still to be laid out there."""
    watched: int = 0
    """In a session's own folder: the last epoch at which a worker that takes snapshots had it."""
    unwatched_at: float = 0
    """When such a worker last found that another had had it before."""
    lists: bool = False
    """A later step reads its output, as items or by name."""
    listed: str | None = None
    """All of that output, where the preview is not."""

    named: bool = False
    """Later work of its workflow may name it in `start_from` or `show`."""
    origin: str | None = None
    commit: str | None = None
    """The repository that its folder goes back to, and the commit at which that was cloned."""
    setup: str | None = None
    """Of an agent's job: its folder's `setup`, which it runs if it is the first there after a move."""
    show: tuple[str, ...] = ()
    """Of a gate: the runs that its approval carries."""
    partial: bool = False
    """Of a workflow's retry: it was made for one of its runs, and has kept the other failures."""
    function: str | None = None
    """Of a task or a Python workflow, as it is shown."""
    from_kept: bool = False
    """Of a Python workflow: it was started by name, so its options are not its submitter's."""
    depth: int = 0
    """How many Python workflows are above it."""
    earlier: tuple[str, ...] = ()
    """Of a Python workflow's retry: the runs that it repeats, latest first."""
    position: int = 0
    """Of a Python workflow: what it printed before this many uses of its `Flow` is stored."""
    waits_at: str | None = None

    def but(self, **changes: Any) -> "Memo":
        return self.model_copy(update=changes)


class CommonOptions(BaseModel):
    """What is read of a stored spec of any kind. Nothing that a later release adds can keep a run from ending."""

    limits: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    fetch: tuple[str, ...] = ()
    save: tuple[str, ...] = ()
    workspace: str | None = None
    start_timeout: float | None = None
    webhook: dict[str, Any] | None = None


@dataclass(slots=True)
class RunRow:
    id: RunId
    kind: Kind
    spec: dict[str, Any]
    """As it is stored. `options` reads what all kinds share, and its kind's handler all of it."""
    created_at: float
    state: State = State.WAITING
    reason: str | None = None
    name: str | None = None
    attempt: int = 1
    epoch: int = 0
    """Raised by each claim. Every write of a worker names it."""
    retried: int = 0
    """How many of its retries are spent. A restart that was not its fault raises `attempt` alone."""
    crashes: int = 0
    """How many workers died under a turn since it last got a tool's result, or under a job's attempt."""
    priority: int = 0
    awaited: bool = False
    """Some run has waited for this one. Setting it locks the row, so that an ending cannot miss a waiter."""
    route: str | None = None
    worker_id: str | None = None
    worker: str | None = None
    holder: str | None = None
    """The state folder of the worker that runs it, or whose keeper does."""
    started_at: float | None = None
    claimed_at: float | None = None
    finished_at: float | None = None
    due_at: float | None = None
    parent_id: RunId | None = None
    retry_of: RunId | None = None
    schedule_id: str | None = None
    session_id: SessionId | None = None
    owner_id: SessionId | None = None
    """The session whose agent started it."""
    family: SessionId | None = None
    """The first session of the lineage that it belongs to."""
    agent: str | None = None
    submitted_by: str | None = None
    cancelled_by: str | None = None
    steps: int = 0
    usage: dict[str, Any] | None = None
    title: str = ""
    tags: list[str] = field(default_factory=list)
    command: str | list[str] | None = None
    memo: Memo = field(default_factory=Memo)
    result: dict[str, Any] | None = None

    @classmethod
    def of(cls, row: Sequence[Any]) -> "RunRow":
        """From a row with the table's columns, in the table's order."""
        run = cls(*_IN_FIELD_ORDER(row))
        run.kind, run.state = Kind(run.kind), State(run.state)
        run.memo = Memo.model_validate(run.memo)
        return run

    @property
    def options(self) -> CommonOptions:
        return CommonOptions.model_validate(self.spec)

    @property
    def limit_names(self) -> list[str]:
        return sorted(set(self.spec.get("limits", ())))  # without `options`: every claim and ending asks, often

    @property
    def maker_id(self) -> RunId:
        """The run that holds its output and its files: another, if a workflow's retry kept it."""
        return RunId((self.result or {}).get("kept_from", self.id))

    def variables(self) -> dict[str, str]:
        """What its commands are told about it."""
        due = {"SEAMS_DUE_AT": f"{datetime.fromtimestamp(self.due_at, UTC):%Y-%m-%dT%H:%M:%SZ}"} if self.due_at else {}
        return {"SEAMS_RUN_ID": self.id, **due, **({"SEAMS_COMMIT": self.memo.commit} if self.memo.commit else {})}


COLUMNS = runs.columns.keys()
_IN_FIELD_ORDER = itemgetter(*(COLUMNS.index(each.name) for each in fields(RunRow)))
