"""Builds an answer from fragments, and keeps the rules of the stream for the adapter that feeds it."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from seams.llm.definition import BlockDelta, BlockEnd, BlockStart, ErrorCode, Finished, LlmChunk, LlmError, Used
from seams.records.base import storable
from seams.records.ids import new_id
from seams.records.messages import Block, CallBlock, Finish, Maker, ReasoningBlock, TextBlock
from seams.records.schemas import check_depth

MAX_ANSWER = 4_000_000
"""Characters in one answer, with its reasoning, arguments and signatures."""
MAX_BLOCKS = 1000
MAX_NAME = 200
MAX_TOKENS = 10**9

Kind = Literal["text", "reasoning", "tool-call"]


@dataclass
class WorkflowFile:
    index: int
    kind: Kind
    id: str = ""
    name: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)
    held: str = ""
    """The first half of a surrogate pair, whose second may come in the next fragment."""


class Assembly:
    def __init__(self, adapter: str) -> None:
        self.drafts: list[WorkflowFile] = []
        self.maker: Maker | None = None
        self._adapter = adapter
        self._ready: list[LlmChunk] = []
        self._size = 0

    def open(self, kind: Kind) -> WorkflowFile:
        if len(self.drafts) == MAX_BLOCKS:
            raise _too_large(f"{MAX_BLOCKS:,} blocks")
        draft = WorkflowFile(len(self.drafts), kind)
        self.drafts.append(draft)
        self._ready.append(BlockStart(draft.index, kind))
        return draft

    def add(self, draft: WorkflowFile, fragment: str) -> None:
        text = draft.held + fragment
        self._count(len(fragment))
        text, draft.held = (text[:-1], text[-1]) if "\ud800" <= text[-1:] <= "\udbff" else (text, "")
        self._emit(draft, text)

    def kept(self, value: Any) -> Any:
        """A provider's own data for a draft's `extra`, counted towards the limit and safe to store."""
        check_depth(value)
        text = storable(json.dumps(value, ensure_ascii=False, allow_nan=False))
        self._count(len(text))
        return json.loads(text)

    def finish(self, reason: Finish, used: Used) -> None:
        for draft in self.drafts:
            self._emit(draft, draft.held)
            self._ready.append(BlockEnd(draft.index, self._block(draft)))
        if reason in (Finish.STOP, Finish.TOOL_CALLS):
            # Servers say "stop" after a call, and "tool_calls" after none.
            reason = Finish.TOOL_CALLS if any(draft.kind == "tool-call" for draft in self.drafts) else Finish.STOP
        self._ready += [used, Finished(reason)]

    def take(self) -> list[LlmChunk]:
        """The chunks that have come about since the last time."""
        ready, self._ready = self._ready, []
        return ready

    def _emit(self, draft: WorkflowFile, text: str) -> None:
        if text := storable(text):
            draft.parts.append(text)
            self._ready.append(BlockDelta(draft.index, text))

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_ANSWER:
            raise _too_large(f"{MAX_ANSWER:,} characters")

    def _block(self, draft: WorkflowFile) -> Block:
        text, extra = "".join(draft.parts), {self._adapter: draft.extra} if draft.extra else {}
        if draft.kind == "text":
            return TextBlock(text=text, extra=extra, maker=self.maker)
        if draft.kind == "reasoning":
            return ReasoningBlock(text=text, extra=extra, maker=self.maker)
        id = draft.id
        if not 0 < len(id) <= MAX_NAME or not id.isprintable() or any(d.id == id for d in self.drafts[: draft.index]):
            id = new_id("call")
        name = storable(draft.name[:MAX_NAME]).replace("\0", "")
        return CallBlock(id=id, name=name, arguments=text, extra=extra, maker=self.maker)


def tokens(count: object) -> int:
    """A count from a provider, which a budget can rely on."""
    return int(count) if isinstance(count, int | float) and 0 <= count <= MAX_TOKENS else 0


def _too_large(limit: str) -> LlmError:
    return LlmError(ErrorCode.UNSUPPORTED, f"The model's answer passed {limit}. Set max_tokens on the model's row.")
