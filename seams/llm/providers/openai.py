"""The adapter for OpenAI's chat completions, which DeepSeek, vLLM, Ollama, llama.cpp and many others also speak."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Literal

from seams.kernel import Context
from seams.llm.assembly import Assembly, Kind, WorkflowFile
from seams.llm.definition import ErrorCode, LlmError, Llms
from seams.llm.endpoint import DONE
from seams.llm.recovery import Attempt, Quirk
from seams.llm.remote import Reader, RemoteConfig, RemoteLlm, data_url, replayable, short_id
from seams.llm.usage import used_of
from seams.records.messages import AssistantMessage, CallBlock, Finish, Image, ToolMessage, UserMessage
from seams.runtime.host import Host

ADAPTER = "openai"

REASONING_ON_CALLS = Quirk(
    r"missing.{0,20}reasoning_content|reasoning_content.{0,60}(must be passed|missing|required)",
    known=r"at https://api\.(deepseek|moonshot)\.",
)
SIGNATURE_ON_CALLS = Quirk(
    r"missing.{0,20}thought.?signature|thought.?signature.{0,40}(missing|required)",
    known=r"gemini.* at https://[^/]*googleapis\.com/",
)
SHORT_IDS = Quirk(
    r"tool.?call.{0,8}id.{0,200}(length of 9|too long|maximum length)", known=r"at https://\w+\.mistral\.ai/"
)
ANSWER_AFTER_RESULT = Quirk(r"role 'user' after role 'tool'", known=r"at https://\w+\.mistral\.ai/")
NO_STREAM_OPTIONS = Quirk(r"stream_options")
COMPLETION_TOKENS = Quirk(r"use .max_completion_tokens", known=r"at https?://[^/]*\.openai(\.azure)?\.com[:/]")

UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Google says to send for a call that Gemini did not make."""

_FINISHES = {
    **dict.fromkeys(("stop", "tool_calls", "tool_call", "function_call", "tool_use", "end_turn"), Finish.STOP),
    **dict.fromkeys(("eos", "eos_token", "stop_sequence", "complete", "completed"), Finish.STOP),
    **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), Finish.LENGTH),
    **dict.fromkeys(("content_filter", "refusal", "sensitive", "safety", "recitation"), Finish.REFUSAL),
}
_BROKEN_FINISHES = ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_DETAIL_TEXTS = ("text", "summary")

inject = (Host, Llms)


class Config(RemoteConfig):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """OpenAI's reasoning models take only the second, many other servers only the first. By default, by the URL."""


class OpenAi(RemoteLlm):
    path = "/chat/completions"
    last_event = DONE
    quirks = (
        REASONING_ON_CALLS,
        SIGNATURE_ON_CALLS,
        SHORT_IDS,
        ANSWER_AFTER_RESULT,
        NO_STREAM_OPTIONS,
        COMPLETION_TOKENS,
    )
    config: Config

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Attempt) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        usual = "max_completion_tokens" if COMPLETION_TOKENS in request.quirks else "max_tokens"
        tools = [
            {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"})}
            for tool in request.tools
        ]
        return {
            "model": request.model,
            "messages": system + _messages(request),
            "tools": tools or None,
            "tool_choice": request.tool_choice if tools and request.tool_choice != "auto" else None,
            self.config.max_tokens_field or usual: request.max_tokens or self.config.max_tokens,
            "temperature": request.temperature,
            "reasoning_effort": request.reasoning,
            "stream": True,
            "stream_options": None if NO_STREAM_OPTIONS in request.quirks else {"include_usage": True},
        }

    def reader(self) -> Reader:
        return _Reader()


def _messages(request: Attempt) -> list[dict[str, Any]]:
    sent: list[dict[str, Any]] = []

    def say(text: str, images: Sequence[Image]) -> None:
        if ANSWER_AFTER_RESULT in request.quirks and sent and sent[-1]["role"] == "tool":
            sent.append({"role": "assistant", "content": "I have read the results."})
        parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
        sent.append({"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text})

    for _, run in groupby(request.messages, type):
        shown: list[Image] = []
        for message in run:
            if isinstance(message, UserMessage):
                say(message.text, message.images)
            elif isinstance(message, ToolMessage):
                sent.append({"role": "tool", "tool_call_id": _id(message.call_id, request), "content": message.text})
                shown += message.images
            elif (answer := _answer(message, request))["content"] or "tool_calls" in answer:
                sent.append(answer)  # Mistral and Kimi refuse one that has neither
        # A result can hold only text, and nothing may come between the results of one answer.
        if shown:
            say(f"The images of the results above: {', '.join(each.name or each.locator for each in shown)}", shown)
    return sent


def _answer(message: AssistantMessage, request: Attempt) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": "assistant", "content": ""}  # never null, which DeepSeek refuses
    calls = []
    for block in message.blocks:
        if block.type == "tool-call":
            calls.append(_call(block, request))
        elif block.type == "text":
            sent["content"] += block.text
        else:
            extra = block.extra.get(ADAPTER, {})
            if field := extra.get("field"):
                sent[field] = block.text
            if details := extra.get("reasoning_details"):
                sent["reasoning_details"] = _joined(details)
    if calls:
        sent["tool_calls"] = calls
        if SIGNATURE_ON_CALLS in request.quirks:
            calls[0].setdefault("extra_content", UNSIGNED)
    if REASONING_ON_CALLS in request.quirks:
        sent.setdefault("reasoning_content", " ")
    return sent


def _call(call: CallBlock, request: Attempt) -> dict[str, Any]:
    name, arguments = replayable(call)
    function = {"name": name, "arguments": "{}" if arguments is None else call.arguments}
    return {**call.extra.get(ADAPTER, {}), "id": _id(call.id, request), "type": "function", "function": function}


def _id(id: str, request: Attempt) -> str:
    return short_id(id) if SHORT_IDS in request.quirks else id


def _joined(fragments: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenRouter streams one block of reasoning as many details, and its signature holds only for the whole."""
    details: list[dict[str, Any]] = []
    latest: dict[str, dict[str, Any]] = {}
    for fragment in fragments:
        key = f"{fragment.get('type')} {fragment.get('index')}"
        detail = latest.get(key)
        # What is encrypted comes whole.
        if detail is None or "data" in fragment or len({detail.get("id"), fragment.get("id")} - {None, ""}) > 1:
            details.append(detail := {})
            latest[key] = detail
        for name, value in fragment.items():
            if name in _DETAIL_TEXTS and isinstance(value, str):
                detail[name] = (detail.get(name) or "") + value
            elif value or name not in detail:
                detail[name] = value
    return details


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__(Assembly(ADAPTER))
        self._prose: dict[Kind, WorkflowFile] = {}
        self._calls: list[WorkflowFile] = []
        self._by_index: dict[int | None, WorkflowFile] = {}
        self._reasoning_field: str | None = None
        self._details: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}
        self._refused = False

    def read(self, event: dict[str, Any]) -> None:
        choice = (event.get("choices") or [{}])[0]
        # Groq and Kimi each have a place of their own for it, and a later count may be empty.
        for place in (event.get("x_groq") or {}, choice, event):
            if usage := place.get("usage"):
                self._usage |= {name: value for name, value in usage.items() if value}
                self.used = used_of(self._usage)
        if event.get("type") == DONE and self.finish is None and self.assembly.drafts:
            self.finish = Finish.REFUSAL if self._refused else Finish.STOP
        # Whatever follows the finish is a repeat, and would double the text or the calls.
        if self.finish is None and choice:
            self._delta(choice.get("delta") or {})
            self.error = choice.get("error")
            reason = (choice.get("finish_reason") or "").partition(":")[0].lower()  # Gemini adds a cause after a colon
            if reason in _BROKEN_FINISHES and not self.error:
                raise LlmError(ErrorCode.BROKEN_STREAM, f"The model gave up its answer, with the reason '{reason}'.")
            if reason:
                # OpenRouter says "stop" or "tool_calls" for some refusals of the provider behind it.
                self._refused |= _FINISHES.get(str(choice.get("native_finish_reason")).lower()) is Finish.REFUSAL
                self.finish = Finish.REFUSAL if self._refused else _FINISHES.get(reason) or self.unknown_finish()

    def close(self) -> None:
        # With calls, DeepSeek wants the field back even if it was empty.
        if self._reasoning_field and (self._calls or "reasoning" in self._prose):
            self._block("reasoning").extra["field"] = self._reasoning_field
        if self._details:
            self._block("reasoning").extra["reasoning_details"] = _joined(self._details)
        super().close()

    def _block(self, kind: Kind) -> WorkflowFile:
        if kind not in self._prose:
            self._prose[kind] = self.assembly.open(kind)
        return self._prose[kind]

    def _delta(self, delta: dict[str, Any]) -> None:
        # Some servers send the same reasoning under both names.
        fields = [field for field in _REASONING_FIELDS if isinstance(delta.get(field), str)]
        if field := next((field for field in fields if delta[field]), None):
            self._reasoning_field = field
            self.assembly.add(self._block("reasoning"), delta[field])
        elif "reasoning_content" in fields:
            self._reasoning_field = self._reasoning_field or "reasoning_content"
        if details := delta.get("reasoning_details"):
            self._details += self.assembly.kept(details)
            texts = [] if field else [detail.get(name) or "" for detail in details for name in _DETAIL_TEXTS]
            self.assembly.add(self._block("reasoning"), "".join(texts))
        self._refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            for part in content:
                if part.get("type") == "thinking":
                    self.assembly.add(self._block("reasoning"), _text_of(part.get("thinking") or ""))
            content = _text_of(content)
        if content:
            self.assembly.add(self._block("text"), content)
        for position, fragment in enumerate(delta.get("tool_calls") or ()):
            self._call_fragment(fragment, position)

    def _call_fragment(self, fragment: dict[str, Any], position: int) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        id, arguments = "" if id == "null" else id, function.get("arguments")  # Mistral's word for no id
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        draft = self._by_index.get(index)
        if index is None and id:
            draft = next((call for call in reversed(self._calls) if call.id == id), draft)
        if draft is None or _begins_another(draft, id, name, arguments, listed=index is None and position > 0):
            draft = self.assembly.open("tool-call")
            self._calls.append(draft)
        self._by_index[index] = self._by_index[None] = draft
        draft.id, draft.name = draft.id or id, draft.name or name
        self.assembly.add(draft, arguments)
        for key in fragment.keys() - {"index", "id", "type", "function"}:
            if fragment[key] is not None:
                draft.extra |= self.assembly.kept({key: fragment[key]})


def _text_of(content: str | list[dict[str, Any]]) -> str:
    return content if isinstance(content, str) else "".join(p["text"] for p in content if p.get("type") == "text")


def _begins_another(draft: WorkflowFile, id: str, name: str, arguments: str, listed: bool) -> bool:
    """Servers leave out or reuse indexes and ids, and some repeat the name in every fragment of a call."""
    if not (name and draft.name):
        return False
    if name != draft.name or listed or (id and draft.id and id != draft.id):
        return True
    if not (draft.parts and draft.parts[-1].rstrip().endswith("}") and arguments.lstrip()[:1] in ("{", "")):
        return False
    try:
        json.loads("".join(draft.parts))
    except (ValueError, RecursionError):
        return False
    return bool(arguments) or not id


def apply(ctx: Context, config: Config) -> None:
    OpenAi.mount(ctx, config)
