"""What the scripted model can say, and how that looks in each protocol."""

import json
import threading
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    """Raw, so it need not be JSON."""
    id: str | None = None


def call(tool_name, /, **arguments):
    return Call(tool_name, json.dumps(arguments))


@dataclass(frozen=True)
class Reply:
    content: str | Call | list = ""
    usage: tuple = (10, 5)
    """Input, output and optionally cached tokens."""
    finish: str | None = None
    """`stop`, `tool_calls`, `length` or `content_filter`. By default, whichever of the first two fits."""
    reasoning: str = ""
    delay: float = 0
    """Seconds before the first byte."""
    hang: threading.Event | None = None
    """The stream pauses after its content, before its finish, until this is set."""

    @property
    def parts(self):
        return [part for part in (self.content if isinstance(self.content, list) else [self.content]) if part]

    @property
    def reason(self):
        return self.finish or ("tool_calls" if any(isinstance(part, Call) for part in self.parts) else "stop")


@dataclass(frozen=True)
class Failure:
    status: int
    body: str | dict = "The scripted model fails"
    """Text becomes the message of an error object. A dict is sent as it is, and so are bytes."""
    headers: dict = field(default_factory=dict)


def sse(*events):
    """Events as raw bytes. A dict is sent as JSON."""
    return b"".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n".encode() for each in events)


def chunk(finish=None, **delta):
    """One event of OpenAI's protocol."""
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def openai_stream(reply, step):
    """The bytes up to the point where a reply may hang, and those after it."""
    events = [chunk(role="assistant", content="")]
    events += [chunk(reasoning_content=half) for half in halves(reply.reasoning)]
    index = 0
    for part in reply.parts:
        if isinstance(part, str):
            events += [chunk(content=half) for half in halves(part)]
            continue
        id = f"call_{step}_{index}" if part.id is None else part.id
        fragments = [{"id": id, "type": "function", "function": {"name": part.name, "arguments": ""}}]
        fragments += [{"function": {"arguments": half}} for half in halves(part.arguments)]
        events += [chunk(tool_calls=[{"index": index, **fragment}]) for fragment in fragments]
        index += 1
    prompt, output, cached = (*reply.usage, 0)[:3]
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}
    return sse(*events), sse(chunk(reply.reason), {"choices": [], "usage": usage}, "[DONE]")


def named_sse(*events):
    return b"".join(f"event: {event['type']}\n".encode() + sse(event) for event in events)


def anthropic_stream(reply, step, counts=None, signed=None):
    prompt, output, cached = (*(counts or reply.usage), 0)[:3]
    usage = {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    blocks = []
    if reply.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in halves(reply.reasoning)]
        signature = {"type": "signature_delta", "signature": signed or f"signed-{step}"}
        blocks.append(({"type": "thinking", "thinking": ""}, [*deltas, signature]))
    for index, part in enumerate(reply.parts):
        if isinstance(part, str):
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": h} for h in halves(part)]))
        else:
            id = f"toolu_{step}_{index}" if part.id is None else part.id
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(part.arguments)]
            blocks.append(({"type": "tool_use", "id": id, "name": part.name, "input": {}}, deltas))
    events = [{"type": "message_start", "message": {"role": "assistant", "usage": usage}}, {"type": "ping"}]
    for index, (start, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reasons = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
    delta = {"stop_reason": reasons.get(reply.reason, reply.reason)}
    ending = {"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}, {"type": "message_stop"}
    return named_sse(*events), named_sse(*ending)


def responses_stream(reply, step, counts=None):
    """An item's id names the reasoning that led to it. Encrypted content is whole only once its item is done."""
    items, after = [], f"_after_rs_{step}" * bool(reply.reasoning)
    if reply.reasoning:
        item = {"type": "reasoning", "id": f"rs_{step}", "summary": [], "encrypted_content": "seal"}
        whole = {
            "summary": [{"type": "summary_text", "text": reply.reasoning}],
            "encrypted_content": f"sealed-rs_{step}",
        }
        items.append((item, "reasoning_summary_text", reply.reasoning, whole))
    for index, part in enumerate(reply.parts):
        if isinstance(part, str):
            phase = "commentary" if reply.reason == "tool_calls" else "final_answer"
            item = {"type": "message", "id": f"msg_{step}_{index}{after}", "role": "assistant", "phase": phase}
            items.append((item, "output_text", part, {"content": [{"type": "output_text", "text": part}]}))
        else:
            id = f"call_{step}_{index}" if part.id is None else part.id
            item = {"type": "function_call", "id": f"fc_{step}_{index}{after}", "call_id": id, "name": part.name}
            items.append((item, "function_call_arguments", part.arguments, {"arguments": part.arguments}))
    events = [{"type": "response.created", "response": {"status": "in_progress"}}]
    for index, (item, name, text, whole) in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        events += [{"type": f"response.{name}.delta", **place, "delta": half} for half in halves(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item | whole})
    prompt, output, cached = (*(counts or reply.usage), 0)[:3]
    usage = {"input_tokens": prompt, "output_tokens": output, "input_tokens_details": {"cached_tokens": cached}}
    usage["total_tokens"] = prompt + output
    status, response = "completed", {"usage": usage, "output": [item | whole for item, _, _, whole in items]}
    response["id"] = f"resp_{step}"
    if reply.reason not in ("stop", "tool_calls"):
        status = "incomplete"
        response["incomplete_details"] = {"reason": reply.reason.replace("length", "max_output_tokens")}
    return named_sse(*events), named_sse({"type": f"response.{status}", "response": response | {"status": status}})
