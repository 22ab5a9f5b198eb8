"""Sessions and approvals, as the API shows them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints

from seams.records.base import Record, Request, without_nul
from seams.records.ids import ApprovalId, RunId, SessionId
from seams.records.runs import Usage

DEFAULT_AGENT = "default"


class Session(Record):
    id: SessionId
    agent: str
    title: str | None = None
    """The start of its first message."""
    workspace: str | None = None
    cwd: str | None = None
    volume: str | None = None
    parent_id: SessionId | None = None
    forked_from: SessionId | None = None
    turn_id: RunId | None = None
    """The turn in progress."""
    seq: int = 0
    """The number of its last event."""
    usage: Usage = Usage()
    created_at: AwareDatetime
    updated_at: AwareDatetime


class Fork(Request):
    seq: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """The last event to keep. By default, all of them."""
    files: bool = False
    """Give it its own copy of the folder, as that was at `seq`. Otherwise the two share the folder."""


class Hit(Record):
    session_id: SessionId
    seq: int
    type: str
    time: AwareDatetime
    snippet: str


class ShownRun(Record):
    """A run that an approval puts before the person who decides."""

    run_id: RunId
    name: str | None = None
    state: str
    output: str = ""
    """A turn's answer, or a job's output as its preview has it."""
    diff: str | None = None
    """What it changed in its folder. Null if it keeps none."""
    remark: str | None = None
    """What is missing here, and where to get it."""


class Approval(Record):
    id: ApprovalId
    run_id: RunId
    session_id: SessionId | None = None
    prompt: str
    """Why a person is asked."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    """Exactly what will run."""
    state: Literal["pending", "allowed", "denied", "expired", "cancelled"]
    reason: str | None = None
    decided_by: str | None = None
    created_at: AwareDatetime
    expires_at: AwareDatetime | None = None
    decided_at: AwareDatetime | None = None
    show: list[ShownRun] = []
    """The steps that an `approve` step names in `show`. Only a GET fills it in."""


class Decision(Request):
    decision: Literal["allow", "deny"]
    reason: Annotated[str, StringConstraints(max_length=10_000), AfterValidator(without_nul)] | None = None
