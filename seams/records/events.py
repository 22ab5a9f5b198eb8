"""The events of a session's log. All that a model is sent can be rebuilt from them."""

from typing import Any, ClassVar, Literal

from pydantic import AwareDatetime, Field

from seams.records.base import Record
from seams.records.ids import ApprovalId, RunId
from seams.records.messages import Block, Finish, Image, ToolSchema
from seams.records.runs import Reason, State, Usage

VERSION = 1

Source = Literal["user", "agent", "schedule", "job", "context", "correction"]
"""Who speaks. `context` is what came with a message; a `correction` says why the agent's answer would not do."""


class Fact(Record):
    """The `data` of an event."""

    type: ClassVar[str]


class TurnStarted(Fact):
    type = "turn-started"


class UserSaid(Fact):
    type = "user-message"
    text: str
    source: Source = "user"
    images: list[Image] = []


class MessageDropped(Fact):
    """A steering message whose turn ended before it had read it. No model is ever sent it."""

    type = "message-dropped"
    text: str
    source: Source = "user"


class MessageWithdrawn(Fact):
    """Someone has taken back a message that was dropped."""

    type = "message-withdrawn"
    dropped: int
    """The `seq` of that event."""


def steers(source: str) -> bool:
    """Whether a message in the inbox is meant for the turn under way. Any other is news for the session."""
    return source not in ("job", "context")


def wakes(source: str, waiting_for: str | None) -> bool:
    """Whether a message ends a parked turn's wait. News is no reason to ask a model sooner than it wants."""
    return waiting_for in (Reason.SLEEP, Reason.JOB, Reason.CHILD) or (waiting_for == Reason.RETRY and steers(source))


class Configured(Fact):
    """What the requests from here on carry beside the history. Written only when it changes."""

    type = "request-configured"
    provider: str
    model: str
    system: str
    tools: list[ToolSchema]
    options: dict[str, Any] = {}


class ModelAnswered(Fact):
    type = "assistant-message"
    blocks: list[Block]
    finish: Finish
    model: str
    usage: Usage
    context_tokens: int | None = Field(default=None, exclude_if=lambda count: count is None)
    """The size of the prompt and the answer, if `usage` counts more than these."""
    overlaps: bool = Field(default=False, exclude_if=lambda overlaps: not overlaps)
    """Calls of earlier messages are still under way, as only an outside agent's can be."""


class ModelInterrupted(Fact):
    """The text of an answer that was cancelled half way. It is kept for people, and never sent to a model."""

    type = "assistant-interrupted"
    text: str


class ModelFailed(Fact):
    """Attempts that were billed, though no answer came of them before the turn parked or ended."""

    type = "request-failed"
    usage: Usage


class ApprovalRequested(Fact):
    """For a call, or after an answer without calls, for the turn's `check` of that answer."""

    type = "approval-requested"
    approval_id: ApprovalId
    call_id: str
    tool: str
    arguments: dict[str, Any]
    prompt: str


class ApprovalDecided(Fact):
    type = "approval-decided"
    approval_id: ApprovalId
    call_id: str
    allowed: bool
    by: str
    reason: str | None = None
    answer: str | None = Field(default=None, exclude_if=lambda answer: answer is None)
    """If it was a question."""


class ToolStarted(Fact):
    type = "tool-started"
    call_id: str
    tool: str
    arguments: dict[str, Any]


class ToolParked(Fact):
    """The call waits for something, and runs again when its turn wakes."""

    type = "tool-parked"
    call_id: str
    reason: str | None = None


class ToolFinished(Fact):
    type = "tool-result"
    call_id: str
    tool: str
    text: str
    is_error: bool = False
    locators: list[str] = []
    images: list[Image] = []


class Compacted(Fact):
    """From here on the model is sent `summary` in place of the messages before event `keep_from`."""

    type = "compacted"
    summary: str
    keep_from: int
    usage: Usage = Usage()


class TurnHalted(Fact):
    """A plugin has told the turn to end. It makes no further call or request, on whichever worker it is resumed."""

    type = "turn-halted"
    reason: str


class TurnEnded(Fact):
    type = "turn-ended"
    state: State
    reason: str | None = None
    error: str | None = None


_FACTS = {fact.type: fact for fact in Fact.__subclasses__()}


class Event(Record):
    seq: int
    """From 1, with no gaps."""
    type: str
    time: AwareDatetime
    run_id: RunId | None = None
    version: int = VERSION
    data: dict[str, Any]

    def fact(self) -> Fact | None:
        """Its data, typed. None for a type from a later release."""
        return _FACTS[self.type].model_validate(self.data) if self.type in _FACTS else None


class Delta(Record):
    """A piece of an answer as it streams. It is a live notice: the finished message is the durable fact."""

    run_id: RunId
    kind: Literal["text", "reasoning", "restart"]
    """`restart` voids the deltas since the last message, because the request is made again."""
    text: str = ""
    before: str | None = Field(default=None, exclude_if=lambda before: before is None)
    """If set, all of this kind that precedes `text` in the answer. It is sent when someone begins to watch."""
    after: int | None = Field(default=None, exclude_if=lambda after: after is None)
    """The `seq` of the last event when it was sent. If an answer has a later one, that is the whole of it."""
