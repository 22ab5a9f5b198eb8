"""The adapter for OpenAI's Responses API. It stores nothing there: each request carries the whole history."""

from typing import Any, assert_never

from seams.kernel import Context
from seams.llm.assembly import Assembly, Kind, WorkflowFile
from seams.llm.definition import Llms
from seams.llm.recovery import Attempt, Quirk
from seams.llm.remote import Reader, RemoteConfig, RemoteLlm, data_url, replayable, short_id
from seams.llm.usage import used_of
from seams.records.messages import (
    AssistantMessage,
    Block,
    CallBlock,
    Finish,
    Message,
    ReasoningBlock,
    ToolMessage,
    UserMessage,
)
from seams.runtime.host import Host

ADAPTER = "openai-responses"
MAX_ID = 64

NO_ENCRYPTION = Quirk(r"encrypted content is not supported|\"param\": ?\"include|\binclude\b.{0,40}(not |un)supported")

_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning", "function_call": "tool-call"}
_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "tool-call",
}
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_UNFINISHED = {"max_output_tokens": Finish.LENGTH, "content_filter": Finish.REFUSAL}

inject = (Host, Llms)

Json = dict[str, Any]


class Config(RemoteConfig):
    pass


class OpenAiResponses(RemoteLlm):
    path = "/responses"
    last_event = "response.completed"
    default_url = "https://api.openai.com/v1"
    quirks = (NO_ENCRYPTION,)

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def body(self, request: Attempt) -> Json:
        # Unless it is told not to be strict, this API makes every optional argument a required one.
        tools = [
            {"type": "function", **tool.model_dump(include={"name", "description", "parameters"}), "strict": False}
            for tool in request.tools
        ]
        return {
            "model": request.model,
            "instructions": request.system or None,
            "input": [item for message in request.messages for item in _items(message)],
            "tools": tools or None,
            "tool_choice": request.tool_choice if tools and request.tool_choice != "auto" else None,
            "max_output_tokens": request.max_tokens or self.config.max_tokens,
            "temperature": request.temperature,
            "reasoning": {"effort": request.reasoning} if request.reasoning else None,
            "include": None if NO_ENCRYPTION in request.quirks else ["reasoning.encrypted_content"],
            "store": False,
            "stream": True,
        }

    def reader(self) -> Reader:
        return _Reader()


def _items(message: Message) -> list[Json]:
    match message:
        case UserMessage():
            return [{"role": "user", "content": _content(message)}]
        case ToolMessage():
            return [{"type": "function_call_output", "call_id": _id(message.call_id), "output": _content(message)}]
        case AssistantMessage():
            return _output(message)
        case _:
            assert_never(message)


def _content(message: UserMessage | ToolMessage) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *images] if images else message.text


def _output(message: AssistantMessage) -> list[Json]:
    """The server refuses reasoning that nothing follows, and an item's id without the reasoning that led to it."""
    items = [item for block in message.blocks if (item := _item(block))]
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    if sum(item["type"] == "reasoning" for item in items) == sum(each.type == "reasoning" for each in message.blocks):
        return [_as_output(item) if item["type"] == "message" and "id" in item else item for item in items]
    return [item if item["type"] == "reasoning" else {k: v for k, v in item.items() if k != "id"} for item in items]


def _item(block: Block) -> Json | None:
    extra: Json = block.extra.get(ADAPTER, {})
    if isinstance(block, ReasoningBlock):
        # Without its content it is only a reference, to something that was not stored.
        return extra if extra.get("encrypted_content") or extra.get("content") else None
    if isinstance(block, CallBlock):
        name, arguments = replayable(block)
        call = {"call_id": _id(block.id), "name": name, "arguments": "{}" if arguments is None else block.arguments}
        return {"type": "function_call", **extra, **call}
    return {"type": "message", "role": "assistant", **extra, "content": block.text} if block.text else None


def _as_output(item: Json) -> Json:
    return item | {
        "status": "completed",
        "content": [{"type": "output_text", "text": item["content"], "annotations": []}],
    }


def _id(id: str) -> str:
    return id if len(id) <= MAX_ID else short_id(id)


class _Reader(Reader):
    def __init__(self) -> None:
        super().__init__(Assembly(ADAPTER))
        self._drafts: dict[tuple[Kind, str | int | None], WorkflowFile] = {}
        """By the id of an item, and by its index. Some gateways change the first, and some reuse the second."""
        self._refused = False

    def read(self, event: Json) -> None:
        name, index = event.get("type", ""), event.get("output_index")
        if self.finish is not None:
            return
        if kind := _DELTAS.get(name):
            self._refused |= name == "response.refusal.delta"
            self.assembly.add(self._draft(kind, event.get("item_id"), index), event.get("delta") or "")
        elif name == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self.assembly.add(self._draft("reasoning", event.get("item_id"), index), "\n\n")
        elif name == "response.function_call_arguments.done":
            self._complete(self._draft("tool-call", event.get("item_id"), index), event.get("arguments") or "")
        elif name == "response.output_item.added" and (kind := _KINDS.get(event["item"]["type"])):
            self._drafts.pop((kind, index), None)
            self._drafts.pop((kind, event["item"].get("id")), None)
            self._name(self._draft(kind, event["item"].get("id"), index), event["item"])
        elif name == "response.output_item.done":
            self._done(event["item"], index)
        elif name in _ENDS:
            self._end(event["response"], name)

    def _draft(self, kind: Kind, id: str | None, index: int | None) -> WorkflowFile:
        draft = (id and self._drafts.get((kind, id))) or self._drafts.get((kind, index)) or self.assembly.open(kind)
        self._drafts[kind, index] = draft
        if id and len(self._drafts) < 10_000:
            self._drafts[kind, id] = draft
        return draft

    def _name(self, draft: WorkflowFile, item: Json) -> None:
        if draft.kind == "tool-call":
            draft.id, draft.name = str(item.get("call_id") or draft.id), str(item.get("name") or draft.name)
        if draft.kind != "reasoning":
            draft.extra |= self.assembly.kept({key: item[key] for key in ("id", "phase") if item.get(key)})

    def _done(self, item: Json, index: int | None) -> None:
        if not (kind := _KINDS.get(item["type"])):
            return
        draft, content = self._draft(kind, item.get("id"), index), item.get("content") or []
        self._name(draft, item)
        if kind == "tool-call":
            self._complete(draft, item.get("arguments") or "")
        elif kind == "text":
            self._refused |= any(part.get("refusal") for part in content)
            self._complete(draft, "".join(part.get("text") or part.get("refusal") or "" for part in content))
        else:
            # Only here is the encrypted content whole.
            draft.extra = self.assembly.kept(item)
            self._complete(draft, "\n\n".join(part.get("text") or "" for part in item.get("summary") or content))

    def _complete(self, draft: WorkflowFile, whole: str) -> None:
        """Some servers send no deltas, or not all of them."""
        if whole.startswith(streamed := "".join(draft.parts) + draft.held):
            self.assembly.add(draft, whole[len(streamed) :])

    def _end(self, response: Json, name: str) -> None:
        self.used = used_of(response.get("usage") or {})
        if name == "response.failed" or response.get("error"):
            self.error = response.get("error") or {"message": "The response failed."}
            return
        streamed = {draft.kind for draft in self.assembly.drafts}
        for index, item in enumerate(response.get("output") or ()):
            kind = _KINDS.get(item["type"])
            if kind not in streamed or (kind != "reasoning" and (kind, item.get("id") or "") in self._drafts):
                self._done(item, index)
        if self._refused:
            self.finish = Finish.REFUSAL
        elif name == "response.incomplete" or response.get("status") not in (None, "completed"):
            reason = (response.get("incomplete_details") or {}).get("reason", "")
            self.finish = _UNFINISHED.get(reason) or self.unknown_finish()
        else:
            # llama.cpp and Ollama call an answer completed even if they cut it.
            cut = 0 < (self.sent.get("max_output_tokens") or 0) <= self.used.usage.output_tokens
            self.finish = Finish.LENGTH if cut else Finish.STOP


def apply(ctx: Context, config: Config) -> None:
    OpenAiResponses.mount(ctx, config)
