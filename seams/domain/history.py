"""A session's log, folded into what a model is sent and what is left to do."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from seams.records.events import (
    ApprovalDecided,
    ApprovalRequested,
    Compacted,
    Configured,
    Event,
    ModelAnswered,
    ToolFinished,
    ToolParked,
    ToolStarted,
    TurnHalted,
    TurnStarted,
    UserSaid,
)
from seams.records.messages import AssistantMessage, CallBlock, Finish, Message, ToolMessage, UserMessage

SUMMARY_INTRO = "The earlier part of this conversation was summarised to save room:\n\n"
IMAGE_TOKENS = 1600
CHARACTERS_PER_TOKEN = 3
"""Low on purpose: code and JSON make more tokens than prose, and an estimate that is too high only compacts early."""


@dataclass
class OpenCall:
    """A call that has no result yet."""

    block: CallBlock
    step: int
    cut: bool
    """The answer that holds it broke off at the model's length limit."""
    refused: bool = False
    """The answer that holds it was refused, or ended for a reason that is not known."""
    asked: ApprovalRequested | None = None
    asked_at: datetime | None = None
    decided: ApprovalDecided | None = None
    started: ToolStarted | None = None
    started_at: datetime | None = None
    parked: bool = False


def calls_in(answered: ModelAnswered, step: int) -> dict[str, OpenCall]:
    cut, refused = answered.finish is Finish.LENGTH, answered.finish is Finish.REFUSAL
    return {block.id: OpenCall(block, step, cut, refused) for block in answered.blocks if isinstance(block, CallBlock)}


def size_of(message: Message) -> int:
    """In tokens, roughly. It goes by bytes, since a character of Chinese or Hindi makes about a token."""
    if isinstance(message, AssistantMessage):
        text = "".join(each.arguments if isinstance(each, CallBlock) else each.text for each in message.blocks)
        images = 0
    else:
        text, images = message.text, len(message.images)
    return len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN + images * IMAGE_TOKENS + 8


class History:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.seq = 0
        self.entries: list[tuple[int, Message]] = []
        """Each message since the last compaction, with the number of its event."""
        self.summary: str | None = None
        self.configured: Configured | None = None
        self.open_calls: dict[str, OpenCall] = {}
        self.call_ids: set[str] = set()
        self.answer: ModelAnswered | None = None
        """The model's last word in this turn, if it calls no tool and nothing has been said since."""
        self.check_asked: ApprovalRequested | None = None
        self.check_decided: ApprovalDecided | None = None
        """The approval for running the turn's `check` on that answer, where it needs one."""
        self.halt: str | None = None
        self.tokens = 0
        """About how large the next request is: the last count of the provider's, plus an estimate of what is newer."""
        self.corrections = 0
        """How often, in this turn, the service has told the agent that its answer would not do."""
        self.failures: tuple[tuple[str, str], int] = (("", ""), 0)
        """The call that failed last in this turn, by tool and arguments, and how many times in a row it has."""
        self.extend(events)

    @property
    def messages(self) -> list[Message]:
        opening = [UserMessage(text=SUMMARY_INTRO + self.summary)] if self.summary else []
        return [*opening, *(message for _, message in self.entries)]

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            self.seq = event.seq
            self._apply(event)

    def _say(self, message: Message) -> None:
        self.entries.append((self.seq, message))
        self.tokens += size_of(message)
        self.answer = self.check_asked = self.check_decided = None

    def _apply(self, event: Event) -> None:
        match fact := event.fact():
            case TurnStarted():
                self.answer, self.corrections, self.failures = None, 0, (("", ""), 0)
                self.halt = None
            case TurnHalted():
                self.halt = fact.reason
            case Configured():
                self.configured = fact
            case UserSaid():
                self._say(UserMessage(text=fact.text, images=fact.images))
                self.corrections += fact.source == "correction"
            case ModelAnswered():
                message = AssistantMessage(blocks=fact.blocks)
                self._say(message)
                self.tokens = fact.context_tokens or fact.usage.tokens or self.tokens
                self.open_calls = (self.open_calls if fact.overlaps else {}) | calls_in(fact, event.seq)
                self.call_ids.update(self.open_calls)
                self.answer = None if message.calls else fact
            case Compacted():
                self.summary = fact.summary
                self.entries = [entry for entry in self.entries if entry[0] >= fact.keep_from]
                self.tokens = sum(map(size_of, self.messages))
            case ToolFinished() if fact.call_id in self.open_calls:
                block = self.open_calls.pop(fact.call_id).block
                self._say(ToolMessage(call_id=fact.call_id, text=fact.text, is_error=fact.is_error, images=fact.images))
                same, (last, count) = (block.name, block.arguments), self.failures
                self.failures = (same, (count if same == last else 0) + 1 if fact.is_error else 0)
            case ApprovalRequested() if self.answer:
                self.check_asked = fact
            case ApprovalDecided() if self.answer:
                self.check_decided = fact
            case ApprovalRequested() if call := self.open_calls.get(fact.call_id):
                call.asked, call.asked_at = fact, event.time
            case ApprovalDecided() if call := self.open_calls.get(fact.call_id):
                call.decided = fact
            case ToolStarted() if call := self.open_calls.get(fact.call_id):
                call.started, call.started_at, call.parked = fact, call.started_at or event.time, False
            case ToolParked() if call := self.open_calls.get(fact.call_id):
                call.parked = True
