"""The adapter for Anthropic's messages."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any, assert_never

from pydantic import Field

from seams.kernel import Context
from seams.llm.assembly import Assembly, Kind, WorkflowFile, tokens
from seams.llm.definition import ErrorCode, LlmError, Llms, Used
from seams.llm.recovery import Attempt, Quirk
from seams.llm.remote import Reader, RemoteConfig, RemoteLlm, encoded, replayable
from seams.llm.usage import cost_of
from seams.records.messages import (
    AssistantMessage,
    Block,
    CallBlock,
    Finish,
    Message,
    TextBlock,
    ToolMessage,
    UserMessage,
)
from seams.records.runs import Usage
from seams.runtime.host import Host

ADAPTER = "anthropic"
DEFAULT_MAX_TOKENS = 16_384

NOT_ADAPTIVE = Quirk(r"adaptive.{0,30}not supported|not support.{0,30}(adaptive|effort)|tag .adaptive")
BETWEEN_TOOLS = Quirk(r"between_tools")
"""The least that some models can think."""

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 32_000, "max": 32_000}
_KINDS: dict[str, Kind] = {
    "text": "text",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "tool-call",
}
_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "tool_use"), Finish.STOP),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), Finish.LENGTH),
    "refusal": Finish.REFUSAL,
}
_BILLED_APART = ("compaction", "advisor_message")
"""The kinds of iteration that an answer's own counts leave out."""

inject = (Host, Llms)

Json = dict[str, Any]


class Config(RemoteConfig):
    cache: bool = True
    thinking_budget: int | None = Field(default=None, ge=1024)
    """Tokens to think with, for a model that has no adaptive thinking."""


class Anthropic(RemoteLlm):
    path = "/v1/messages"
    last_event = "message_stop"
    default_url = "https://api.anthropic.com"
    quirks = (NOT_ADAPTIVE, BETWEEN_TOOLS)
    config: Config

    def headers(self, key: str | None) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def body(self, request: Attempt) -> Json:
        system: list[Json] = [{"type": "text", "text": request.system}] if request.system.strip() else []
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        messages = _messages(request.messages)
        if self.config.cache:
            # The cache is searched only 20 blocks back from a mark, and a step with many calls adds more. So the end
            # of the previous request is marked as well as the end of this one.
            asked = [message["content"] for message in messages if message["role"] == "user"]
            for blocks in [system or tools, *asked[-2:]]:
                if blocks:
                    blocks[-1]["cache_control"] = {"type": "ephemeral"}
        choice = {"auto": None, "none": {"type": "none"}, "required": {"type": "any"}}[request.tool_choice]
        return {
            "model": request.model,
            "system": _simplest(system) or None,
            "messages": [message | {"content": _simplest(message["content"])} for message in messages],
            "tools": tools or None,
            "tool_choice": choice if tools else None,
            "temperature": request.temperature,
            "stream": True,
            **self._effort(request),
        }

    def reader(self) -> Reader:
        return _Reader()

    def _effort(self, request: Attempt) -> Json:
        limit, budget = request.max_tokens or self.config.max_tokens or DEFAULT_MAX_TOKENS, self.config.thinking_budget
        if not request.reasoning:
            return {"max_tokens": limit}
        if request.reasoning == "none":
            off = "between_tools" if BETWEEN_TOOLS in request.quirks else "disabled"
            return {"max_tokens": limit, "thinking": {"type": off}}
        if request.tool_choice == "required" or request.temperature not in (None, 1):
            raise LlmError(ErrorCode.UNSUPPORTED, "This model cannot reason with a set temperature or a forced call.")
        if budget := budget or (_BUDGETS[request.reasoning] if NOT_ADAPTIVE in request.quirks else None):
            return {"max_tokens": limit + budget, "thinking": {"type": "enabled", "budget_tokens": budget}}
        effort = "low" if request.reasoning == "minimal" else request.reasoning
        return {"max_tokens": limit, "thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}


def _messages(history: Sequence[Message]) -> list[Json]:
    """Roles alternate, no content is empty, and results come before text: the provider insists on each."""
    messages: list[Json] = []
    for message in history:
        role, content = "assistant" if isinstance(message, AssistantMessage) else "user", _content(message)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += content
        elif content:
            messages.append({"role": role, "content": content})
    for each in messages:
        each["content"].sort(key=lambda block: block["type"] != "tool_result")
    return messages


def _simplest(content: list[Json]) -> str | list[Json]:
    """Plain text where that says the same. With some chat templates, llama.cpp drops text that comes as blocks."""
    return content[0]["text"] if len(content) == 1 and content[0].keys() == {"type", "text"} else content


def _content(message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return _shown(message)
        case ToolMessage():
            result = {"content": _simplest(_shown(message)), "is_error": message.is_error}
            return [{"type": "tool_result", "tool_use_id": _id(message.call_id), **result}]
        case AssistantMessage():
            content = [sent for block in message.blocks if (sent := _block(block))]
            return content if message.text.strip() or message.calls else []
        case _:
            assert_never(message)


def _shown(message: UserMessage | ToolMessage) -> list[Json]:
    sources = [{"type": "base64", "media_type": each.media_type, "data": encoded(each)} for each in message.images]
    text = {"type": "text", "text": message.text if message.text.strip() else "(empty)"}
    return [*({"type": "image", "source": source} for source in sources), text]


def _block(block: Block) -> Json | None:
    if isinstance(block, TextBlock):
        return {"type": "text", "text": block.text} if block.text.strip() else None
    if isinstance(block, CallBlock):
        name, arguments = replayable(block)
        return {"type": "tool_use", "id": _id(block.id), "name": name, "input": arguments or {}}
    extra = block.extra.get(ADAPTER, {})
    if "data" in extra:
        return {"type": "redacted_thinking", "data": extra["data"]}
    # Another provider's reasoning has no signature, and would be refused.
    return {"type": "thinking", "thinking": block.text, "signature": extra["signature"]} if extra else None


def _id(id: str) -> str:
    """A call's id may come from another provider, with characters that this one refuses."""
    return id if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", id) else f"call_{sha256(ascii(id).encode()).hexdigest()[:24]}"


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__(Assembly(ADAPTER))
        self._open: dict[int, WorkflowFile] = {}
        self._inputs: list[tuple[WorkflowFile, Any]] = []
        self._counts: dict[str, int] = {}

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start" if self.finish is None:
                self._start(event["index"], event["content_block"])
            case "content_block_delta" if self.finish is None and (draft := self._open.get(event["index"])):
                delta = event["delta"]
                if field := _DELTAS.get(delta["type"]):
                    self.assembly.add(draft, delta[field])
                elif delta["type"] == "signature_delta":
                    draft.extra["signature"] = draft.extra.get("signature", "") + self.assembly.kept(delta["signature"])
            case "message_delta":
                self._count(event.get("usage"))
                if (reason := event["delta"].get("stop_reason")) == "server_timeout":
                    raise LlmError(ErrorCode.BROKEN_STREAM, "The model's server ran out of time during its answer.")
                if reason:
                    self.finish = _FINISHES.get(reason) or self.unknown_finish()

    def close(self) -> None:
        for draft, given in self._inputs:
            if not draft.parts:
                self.assembly.add(draft, json.dumps(given, ensure_ascii=False))
        super().close()

    def _start(self, index: int, block: Json) -> None:
        if not (kind := _KINDS.get(block["type"])):
            return
        draft = self._open[index] = self.assembly.open(kind)
        if kind == "tool-call":
            draft.id, draft.name = str(block.get("id") or ""), str(block.get("name") or "")
            if block.get("input"):  # Some gateways send the arguments whole, here, and no deltas.
                self._inputs.append((draft, self.assembly.kept(block["input"])))
        elif block["type"] == "redacted_thinking":
            draft.extra["data"] = self.assembly.kept(block["data"])
        else:
            self.assembly.add(draft, block.get(block["type"]) or "")
            if block.get("signature"):
                draft.extra["signature"] = self.assembly.kept(block["signature"])

    def _count(self, usage: Json | None) -> None:
        """Counts are cumulative, and each event may leave some out."""
        usage = usage or {}
        iterations = usage.get("iterations") or ()
        # Gateways send 0 for a count that they leave out. After a compaction, 0 is the count.
        self._counts |= {name: value for name, value in usage.items() if tokens(value) or (iterations and value == 0)}
        besides = tuple((each.get("model"), _used(each)) for each in iterations if each["type"] in _BILLED_APART)
        cost = cost_of(usage) or self.used.cost
        self.used = replace(_used(self._counts), cost=cost, besides=besides or self.used.besides)


def _used(counts: Json) -> Used:
    fresh, read, written, output = (
        tokens(counts.get(f"{name}_tokens")) for name in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    return Used(Usage(input_tokens=fresh + read + written, output_tokens=output, cached_tokens=read), written)


def apply(ctx: Context, config: Config) -> None:
    Anthropic.mount(ctx, config)
