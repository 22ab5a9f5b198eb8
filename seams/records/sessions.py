"""Sessions and approvals, as the API shows them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, model_validator

from seams.records.base import Record, Request, without_nul
from seams.records.ids import ApprovalId, RunId, SessionId
from seams.records.messages import Image
from seams.records.runs import Usage

DEFAULT_AGENT = "default"
ASK_USER = "ask_user"

SessionOrder = Literal["created", "active"]
Reply = Annotated[str, StringConstraints(max_length=10_000), AfterValidator(without_nul)]


def is_question(tool: str | None, arguments: dict[str, Any] | None, prompt: str) -> bool:
    """Whether an approval wants an answer. One for a plugin's own tool of that name has another prompt."""
    return tool == ASK_USER and (arguments or {}).get("question") == prompt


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
    total_usage: Usage | None = None
    """With that of its subagents, and of theirs."""
    created_at: AwareDatetime
    updated_at: AwareDatetime


class UnreadMessage(Record):
    id: str
    state: str
    """`steering`: it is read at the next step. `queued`: it has a turn that waits. `dropped`: its turn ended first."""
    text: str
    source: str = "user"
    images: list[Image] = []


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
    question: str | None = None
    """Set if an agent asks this with `ask_user`. It is then allowed with an `answer`."""
    choices: list[str] = []
    """The answers that the agent offers. Any other will do too."""
    answer: str | None = None


class Decision(Request):
    decision: Literal["allow", "deny"]
    reason: Reply | None = None
    answer: Reply | None = None
    """To a question, with `allow`."""

    @model_validator(mode="after")
    def _answers_alone(self) -> Self:
        if self.answer is not None and (self.decision == "deny" or self.reason):
            raise ValueError("answer: it goes with `allow`, and without a reason.")
        return self
