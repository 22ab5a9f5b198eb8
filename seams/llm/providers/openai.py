"""The adapter for OpenAI's chat completions, which DeepSeek, vLLM, Ollama, llama.cpp and many others also speak."""

import json
from typing import Any, Literal, assert_never

from seams.host import Host
from seams.kernel import Context
from seams.llm.assembly import Assembly, Draft, Kind, tokens
from seams.llm.definition import ErrorCode, LlmError, LlmRequest, Llms, Used
from seams.llm.endpoint import DONE
from seams.llm.remote import Reader, RemoteConfig, RemoteLlm, replayable
from seams.records.messages import (
    AssistantMessage,
    CallBlock,
    Finish,
    Message,
    ReasoningBlock,
    ToolMessage,
    UserMessage,
)
from seams.records.runs import Usage

ADAPTER = "openai"

_FINISHES = {"length": Finish.LENGTH, "model_length": Finish.LENGTH, "content_filter": Finish.REFUSAL}
_BROKEN_FINISHES = ("error", "abort", "aborted", "insufficient_system_resource")
_REASONING_FIELDS = ("reasoning_content", "reasoning")

inject = (Host, Llms)


class Config(RemoteConfig):
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """OpenAI's reasoning models take only the second, many other servers only the first. By default, by the URL."""


class OpenAi(RemoteLlm):
    path = "/chat/completions"
    last_event = DONE
    config: Config

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: LlmRequest) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        at_openai = self.endpoint.url.host.endswith((".openai.com", ".openai.azure.com"))
        limit = self.config.max_tokens_field or ("max_completion_tokens" if at_openai else "max_tokens")
        tools = [
            {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"})}
            for tool in request.tools
        ]
        return {
            "model": request.model,
            "messages": system + [_message(message) for message in request.messages],
            "tools": tools or None,
            "tool_choice": request.tool_choice if tools and request.tool_choice != "auto" else None,
            limit: request.max_tokens or self.config.max_tokens,
            "temperature": request.temperature,
            "reasoning_effort": request.reasoning,
            "stream": True,
            "stream_options": {"include_usage": True},
        }

    def reader(self) -> Reader:
        return _Reader()


def _message(message: Message) -> dict[str, Any]:
    match message:
        case UserMessage():
            return {"role": "user", "content": message.text}
        case ToolMessage():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        case AssistantMessage():
            # Never null, which DeepSeek refuses.
            sent: dict[str, Any] = {"role": "assistant", "content": message.text}
            for block in message.blocks:
                if isinstance(block, ReasoningBlock):
                    extra = dict(block.extra.get(ADAPTER, {}))
                    if field := extra.pop("field", None):
                        sent[field] = block.text
                    sent |= extra
            if message.calls:
                sent["tool_calls"] = [_call(call) for call in message.calls]
            return sent
        case _:
            assert_never(message)


def _call(call: CallBlock) -> dict[str, Any]:
    name, arguments = replayable(call)
    function = {"name": name, "arguments": "{}" if arguments is None else call.arguments}
    return {**call.extra.get(ADAPTER, {}), "id": call.id, "type": "function", "function": function}


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__(Assembly(ADAPTER))
        self._prose: dict[Kind, Draft] = {}
        self._calls: list[Draft] = []
        self._by_index: dict[int | None, Draft] = {}
        self._reasoning_field: str | None = None
        self._refused = False

    def read(self, event: dict[str, Any]) -> None:
        if usage := event.get("usage"):
            self.used = Used(_usage(usage))
        if event.get("type") == DONE and self.finish is None and self.assembly.drafts:
            self.finish = Finish.STOP
        # Whatever follows the finish is a repeat, and would double the text or the calls.
        if self.finish is None and (choices := event.get("choices")):
            self._delta(choices[0].get("delta") or {})
            reason = choices[0].get("finish_reason")
            if reason in _BROKEN_FINISHES:
                raise LlmError(ErrorCode.BROKEN_STREAM, f"The model gave up its answer, with the reason '{reason}'.")
            if reason:
                self.finish = Finish.REFUSAL if self._refused else _FINISHES.get(reason, Finish.STOP)

    def close(self) -> None:
        # With calls, DeepSeek wants the field back even if it was empty.
        if self._reasoning_field and (self._calls or "reasoning" in self._prose):
            self._block("reasoning").extra["field"] = self._reasoning_field
        super().close()

    def _block(self, kind: Kind) -> Draft:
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
            self._block("reasoning").extra.setdefault("reasoning_details", []).extend(self.assembly.kept(details))
        self._refused |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        if content:
            self.assembly.add(self._block("text"), content)
        for position, fragment in enumerate(delta.get("tool_calls") or ()):
            self._call_fragment(fragment, position)

    def _call_fragment(self, fragment: dict[str, Any], position: int) -> None:
        function, index = fragment.get("function") or {}, fragment.get("index")
        id, name = str(fragment.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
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


def _begins_another(draft: Draft, id: str, name: str, arguments: str, listed: bool) -> bool:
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


def _usage(usage: dict[str, Any]) -> Usage:
    prompt = tokens(usage.get("prompt_tokens"))
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    output = tokens(usage.get("completion_tokens"))
    return Usage(input_tokens=prompt, output_tokens=output, cached_tokens=min(tokens(cached), prompt))


def apply(ctx: Context, config: Config) -> None:
    OpenAi.mount(ctx, config)
