"""Turning an outside agent's updates into the facts of an ordinary log. No I/O."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from acp import schema
from pydantic import ValidationError
from pydantic_core import to_json

from seams.agent.acp import content
from seams.agent.acp.home import Checkpoint
from seams.agent.acp.process import AgentError
from seams.keeper.masking import Masker
from seams.records.events import Fact, ModelAnswered, ToolFinished, ToolStarted
from seams.records.ids import new_id
from seams.records.messages import Block, CallBlock, Finish, ReasoningBlock, TextBlock
from seams.records.runs import Usage
from seams.tools.executor import MAX_ARGUMENTS

MAX_TEXT = 4 << 20
MAX_OPEN_CALLS = 256
MAX_OPEN_BYTES = 64 << 20
MAX_COUNT = 10**12
SETTLE = 0.5
"""Agents announce a call, fill it in, and may then ask for permission. So only one that lasts is logged as started."""

UNKNOWN = (
    "Outcome unknown: the agent was interrupted during this call. It may have had all, some or none of its effect. "
    "Check before you do it again."
)

_Kind = Literal["text", "reasoning"]
_FIELDS = ("title", "name", "kind", "status", "content", "locations", "raw_input", "raw_output")


@dataclass
class Call:
    """One of the agent's, with all its updates applied."""

    id: str = field(default_factory=lambda: new_id("call"))
    """In the log. An agent's own ids need not be unique."""
    fields: dict[str, Any] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """Of those fields, as JSON."""
    described_at: float | None = None
    """Since when it has had its input, or has been running."""
    logged: bool = False
    started: bool = False
    finished: bool = False
    requests: int = 0
    """For permission, that have no answer yet."""
    denial: str | None = None
    tool: str = "other"

    @property
    def arguments(self) -> dict[str, Any]:
        given = self.fields.get("raw_input")
        if given and len(json.dumps(given)) <= MAX_ARGUMENTS:
            return given if isinstance(given, dict) else {"input": given}
        return {"title": self.fields.get("title", "")[:10_000]}

    def tool_name(self) -> str:
        """Where no kind fits, some agents give the tool's name as the first title."""
        if name := self.fields.get("name"):
            return str(name)
        if (kind := self.fields.get("kind", "other")) != "other":
            return str(kind)
        title = self.fields.get("title", "")
        return title if self.tool == "other" and title.isidentifier() else self.tool

    def shown(self) -> dict[str, Any]:
        """All that the agent has said of what it wants to do."""
        fields = self.fields
        shown = {
            "title": fields.get("title"),
            "input": fields.get("raw_input"),
            "content": content.joined(fields.get("content", ())),
            "paths": [each.path for each in fields.get("locations", ())],
        }
        return {name: value for name, value in shown.items() if value}


class Recorder:
    def __init__(
        self, model: str, checkpoint: Checkpoint, secrets: Sequence[bytes], live: Callable[[_Kind, str], None]
    ) -> None:
        self._model, self._checkpoint, self._live = model, checkpoint, live
        self._masker = Masker(secrets)
        self._calls: dict[str, Call] = {}
        self._parts: list[tuple[_Kind, list[str]]] = []
        self._size, self._message_id, self._before_plan = 0, "", ""
        self._usage, self._counted = Usage(), False
        self.facts: list[Fact] = []
        """To be committed. Whoever does that empties the list."""
        self.expects_repeat = False
        """The log has an open call that the agent may make again, so no call is logged before it asks or ends."""

    @property
    def text(self) -> str:
        return "".join(piece for kind, pieces in self._parts if kind == "text" for piece in pieces)

    def add(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk():
                self._say("text", content.text_of(update.content), update.message_id)
            case schema.AgentThoughtChunk():
                self._say("reasoning", content.text_of(update.content))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                call = self.update(update, fresh=isinstance(update, schema.ToolCallStart))
                if not call.finished and (status := call.fields.get("status")) in ("completed", "failed"):
                    self._conclude(call, status == "failed")
            case schema.AgentPlanUpdate():
                self._plan(update.entries)
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=total)) if math.isfinite(total):
                # It is the session's total, which some agents begin anew with each process.
                before = self._checkpoint.cost if total >= self._checkpoint.cost else 0
                self._usage += Usage(cost=max(0, total - before))
                self._checkpoint.cost = total
            case schema.SessionUpdateTokenUsage():
                self._count(update.usage)
                self._counted = True

    def update(
        self, update: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate, *, fresh: bool
    ) -> Call:
        """With `fresh`, the id of a call that has ended stands for a new one."""
        call = self._calls.get(update.tool_call_id)
        if not call or (fresh and call.finished):
            if len(self._open()) >= MAX_OPEN_CALLS:
                raise AgentError(f"has more than {MAX_OPEN_CALLS} calls under way.")
            call = self._calls[update.tool_call_id] = Call()
        if not call.finished:
            given = {name: value for name in _FIELDS if (value := getattr(update, name)) is not None}
            call.fields |= given
            call.sizes |= {name: len(to_json(value)) for name, value in given.items()}
            if sum(sum(each.sizes.values()) for each in self._open()) > MAX_OPEN_BYTES:
                raise AgentError(f"has more than {MAX_OPEN_BYTES >> 20} MiB of calls under way.")
            if not call.logged:
                call.tool = call.tool_name()[:100]
            if call.fields.get("raw_input") or call.fields.get("status") == "in_progress":
                call.described_at = call.described_at or time.monotonic()
        return call

    def settle(self) -> None:
        """Log the calls that seem to be running. Some agents never say so."""
        calls, now = self._open(), time.monotonic()
        asking = any(call.requests for call in calls)
        for call in () if self.expects_repeat else calls:
            waits = call.requests or call.denial or (asking and call.fields.get("status") != "in_progress")
            if call.described_at and now - call.described_at >= SETTLE and not waits:
                self.start(call)

    def announce(self, call: Call) -> None:
        """Log what was said so far, with this call and all others that are known well enough."""
        if call.logged:
            return
        others = [] if self.expects_repeat else [each for each in self._open() if each.described_at]
        calls = [each for each in self._open() if not each.logged and (each is call or each in others)] or [call]
        blocks = [CallBlock(id=each.id, name=each.tool, arguments=json.dumps(each.arguments)) for each in calls]
        self.facts.append(self._answer([*self._take_blocks(), *blocks], Finish.TOOL_CALLS))
        for each in calls:
            each.logged = True
        self._before_plan = ""

    def start(self, call: Call) -> None:
        self.announce(call)
        if not call.started:
            call.started = True
            self.facts.append(ToolStarted(call_id=call.id, tool=call.tool, arguments=call.arguments))

    def finish(self, call: Call, text: str, *, is_error: bool) -> None:
        self.announce(call)
        self.facts.append(ToolFinished(call_id=call.id, tool=call.tool, text=text or "[No output.]", is_error=is_error))
        call.finished, call.fields = True, {}

    def close_calls(self, why: str) -> None:
        for call in self._open():
            waited = call.requests and not call.started
            self.finish(call, call.denial or ("Not run." if waited else why), is_error=True)

    def set_aside(self, call: Call) -> None:
        """It stays open in the log, whatever the agent goes on to say of it."""
        call.finished = self.expects_repeat = True

    def count_prompt(self, usage: Any) -> None:
        """What the answer to a prompt says of it, unless updates have told that already."""
        if usage and not self._counted:
            try:
                self._count(schema.Usage.model_validate(usage))
            except ValidationError:
                return

    def answer(self, finish: Finish) -> None:
        blocks = self._take_blocks()
        if self._before_plan and not any(isinstance(block, TextBlock) for block in blocks):
            blocks.append(TextBlock(text=self._before_plan))  # it ticked its plan off after its last word
        self.facts.append(self._answer(blocks, finish))

    def take_usage(self) -> Usage:
        usage, self._usage = self._usage, Usage()
        return usage

    def _open(self) -> list[Call]:
        return [call for call in self._calls.values() if not call.finished]

    def _say(self, kind: _Kind, text: str, message_id: str | None = None) -> None:
        if not text:
            return
        if not self.expects_repeat and (
            call := next((c for c in self._open() if c.described_at and not c.logged), None)
        ):
            self.announce(call)
        if (size := self._size + len(text)) > MAX_TEXT:
            raise AgentError(f"wrote more than {MAX_TEXT:,} characters in one message.")
        if message_id and message_id != self._message_id:
            before, self._message_id = self.text, message_id
            text = f"\n\n{text}" if before and not before.endswith("\n") else text
        if not self._parts or self._parts[-1][0] != kind:
            self._append(b"", last=True)
            self._parts.append((kind, []))
        self._size = size
        self._append(text.encode())

    def _append(self, data: bytes, *, last: bool = False) -> None:
        """Through a masker of its own, since a secret may be cut in two between updates."""
        if text := self._masker.feed(data, last=last).decode(errors="replace"):
            self._parts[-1][1].append(text)
            self._live(self._parts[-1][0], text)

    def _take_blocks(self) -> list[Block]:
        self._append(b"", last=True)
        parts, self._parts, self._size = self._parts, [], 0
        return [(TextBlock if kind == "text" else ReasoningBlock)(text="".join(pieces)) for kind, pieces in parts]

    def _answer(self, blocks: list[Block], finish: Finish) -> ModelAnswered:
        overlaps = self.expects_repeat or any(call.logged for call in self._open())
        return ModelAnswered(
            blocks=blocks, finish=finish, model=self._model, usage=self.take_usage(), overlaps=overlaps
        )

    def _conclude(self, call: Call, failed: bool) -> None:
        text = content.joined(call.fields.get("content", ())) or content.raw_text(call.fields.get("raw_output"))
        if failed and (call.denial or call.requests):
            return self.finish(call, call.denial or text, is_error=True)
        self.start(call)
        return self.finish(call, text, is_error=failed)

    def _plan(self, entries: list[schema.PlanEntry]) -> None:
        self._append(b"", last=True)
        said = self.text or self._before_plan
        self.start(call := Call(tool="plan", fields={"raw_input": {"steps": [entry.content for entry in entries]}}))
        self.finish(call, content.checklist(entries), is_error=False)
        self._before_plan = said

    def _count(self, usage: schema.Usage) -> None:
        """By the total, since agents differ on whether the input includes what was cached."""
        total = min(usage.total_tokens, MAX_COUNT)
        output = min(usage.output_tokens or 0, total)
        cached = min(usage.cached_read_tokens or 0, total)
        self._usage += Usage(input_tokens=total - output, output_tokens=output, cached_tokens=cached)
