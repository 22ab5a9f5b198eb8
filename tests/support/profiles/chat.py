"""The providers that speak chat completions."""

import json
import re
from itertools import pairwise

from support.profiles.base import EFFORTS, Profile, Refusal, ids, need, parts_of, seal
from support.replies import Call, chunk, halves, sse


class Chat(Profile):
    """What servers of chat completions share."""

    reasoning_field = "reasoning"
    own_fields = None
    """Those of an answer that it takes beside the protocol's. None if it passes over what it does not know."""
    most_tools = 128
    efforts = EFFORTS
    no_images = "Invalid content type. image_url is only supported by certain models."

    def check(self, body):
        tools, waiting = body.get("tools", []), []
        need(len(tools) <= self.most_tools, f"'tools' : maximum number of items is {self.most_tools}")
        need(body.get("reasoning_effort") in (None, *self.efforts), f"`reasoning_effort` must be in {self.efforts}")
        self.check_tools([tool["function"] for tool in tools], "parameters")
        for index, message in enumerate(body["messages"]):
            if message["role"] == "tool":
                need(message["tool_call_id"] in waiting, "A message with role 'tool' must follow its 'tool_calls'.")
                need(isinstance(message["content"], str), "Image URLs are only allowed for messages with role 'user'.")
                waiting.remove(message["tool_call_id"])
                continue
            need(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages.")
            waiting = [each["id"] for each in message.get("tool_calls", [])]
            for part in parts_of(message):
                if part["type"] != "text":
                    need(self.takes_images, self.no_images, 500 if isinstance(self, OwnServer) else 400)
                    need(re.match(r"data:image/\w+;base64,.", part["image_url"]["url"]), "Invalid image.")
            if message["role"] == "assistant":
                self.check_fields(message, index)
                self.check_answer(message, index)
        need(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages.")

    def check_fields(self, message, index):
        fields = message.keys() - {"role", "content", "tool_calls"}
        fields |= {key for each in message.get("tool_calls", []) for key in each.keys() - {"id", "type", "function"}}
        for field in () if self.own_fields is None else fields - self.own_fields:
            raise Refusal(f"'messages.{index}' : property '{field}' is unsupported")

    def check_answer(self, message, index):
        pass

    def render(self, reply, request):
        events = [chunk(role="assistant", content=""), *self.thinking(reply.reasoning)]
        events += [chunk(content=half) for part in reply.parts if isinstance(part, str) for half in halves(part)]
        for index, part in enumerate(part for part in reply.parts if isinstance(part, Call)):
            function = {"name": part.name, "arguments": part.arguments}
            events.append(chunk(tool_calls=[self.call(index, function)]))
        usage = {"prompt_tokens": self.size(request), "completion_tokens": 20, "total_tokens": self.size(request) + 20}
        return sse(*events), sse(*self.ending(reply.reason, usage, request), "[DONE]")

    def thinking(self, text):
        return [chunk(**{self.reasoning_field: half}) for half in halves(text)]

    def call(self, index, function):
        return {"index": index, "id": f"call_{next(ids)}", "type": "function", "function": function}

    def ending(self, reason, usage, request):
        return [chunk(reason), *[{"choices": [], "usage": usage}] * ("stream_options" in request.body)]


class DeepSeek(Chat):
    model, reasoning_field, takes_images = "deepseek-v4-flash", "reasoning_content", False
    no_images = "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"

    def check_answer(self, message, index):
        need(message.get("content") is not None, "Invalid assistant message: content must be set")
        thought = "reasoning_content" in message or "tool_calls" not in message
        need(thought, "The `reasoning_content` in the thinking mode must be passed back to the API.")


class Gemini(Chat):
    model = "gemini-3.5-flash"
    overflow = "The input token count ({size}) exceeds the maximum number of tokens allowed ({window})."

    def wrap(self, error):
        return json.dumps([{"error": error | {"code": 400, "status": "INVALID_ARGUMENT"}}]).encode()

    def check_answer(self, message, index):
        for first in message.get("tool_calls", [])[:1]:
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            need(signature, "Function call is missing a thought_signature in functionCall parts.")
            need(signature in (seal(first["function"]), "skip_thought_signature_validator"), "Corrupted signature.")

    def thinking(self, text):
        return []

    def call(self, index, function):
        signed = {} if index else {"extra_content": {"google": {"thought_signature": seal(function)}}}
        return {"id": f"function-call-{next(ids)}", "type": "function", "function": function, **signed}

    def ending(self, reason, usage, request):
        usage |= {"completion_tokens": 5}
        return [chunk(reason.replace("tool_calls", "stop")) | {"usage": usage}]


class Groq(Chat):
    model, own_fields, takes_images = "openai/gpt-oss-120b", {"reasoning"}, False
    efforts = ("low", "medium", "high")
    overflow, no_images = "Please reduce the length of the messages or completion.", "content must be a string"
    tells_window = True

    def look_up(self, request):
        return {"data": [{"id": self.model, "context_window": self.window}]} if request.path == "/v1/models" else None

    def ending(self, reason, usage, request):
        return [chunk(reason) | {"x_groq": {"usage": usage}}]


class Cerebras(Chat):
    model, own_fields, takes_images = "gpt-oss-120b", {"reasoning"}, False
    efforts = Groq.efforts
    overflow = (
        "Please reduce the length of the messages or completion. Current length is {size} while limit is {window}"
    )


class Mistral(Chat):
    model, own_fields, efforts = "magistral-medium-latest", set(), ("none", "high")
    overflow = "Prompt contains {size} tokens, too large for model with {window} maximum context length"

    def wrap(self, error):
        return error | {"object": "error"}

    def check(self, body):
        super().check(body)
        roles = [message["role"] for message in body["messages"]]
        need(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")

    def check_answer(self, message, index):
        need(message["content"] or "tool_calls" in message, "Assistant message must have either content or tool_calls")
        for id in (each["id"] for each in message.get("tool_calls", [])):
            wanted = f"Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."
            need(re.fullmatch(r"[a-zA-Z0-9]{9}", id), wanted)

    def thinking(self, text):
        return [chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": h}]}]) for h in halves(text)]

    def call(self, index, function):
        return {"index": index, "id": f"m{next(ids):08}", "function": function}

    def ending(self, reason, usage, request):
        return [chunk(reason) | {"usage": usage}]


class OpenRouter(Chat):
    model, overflow = "anthropic/claude-sonnet-4.5", "prompt is too long: {size} tokens > {window} maximum"
    tells_window = True

    def look_up(self, request):
        entry = {
            "id": self.model,
            "context_length": self.window,
            "architecture": {"input_modalities": ["text", "image"]},
        }
        pricing = {"prompt": "0.000003", "completion": "0.000015"}
        return {"data": [entry | {"pricing": pricing}]} if request.path == "/v1/models" else None

    def wrap(self, error):
        metadata = {"raw": json.dumps({"type": "error", "error": error}), "provider_name": "Anthropic"}
        return {"error": {"message": "Provider returned error", "code": 400, "metadata": metadata}}

    def check_answer(self, message, index):
        for detail in message.get("reasoning_details", []):
            need(detail.get("signature") == seal(detail.get("text")), "Invalid `signature` in `thinking` block")

    def thinking(self, text):
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        events = [chunk(reasoning_details=[detail | {"text": "", "signature": ""}])]
        events += [chunk(reasoning=half, reasoning_details=[detail | {"text": half}]) for half in halves(text)]
        return [*events, chunk(reasoning_details=[detail | {"signature": seal(text)}])] if text else []

    def ending(self, reason, usage, request):
        return [": keepalive", chunk(reason), chunk() | {"usage": usage | {"cost": 0.25, "is_byok": False}}]


class OwnServer(Chat):
    most_tools, takes_images, tells_window = 10_000, False, True


class Ollama(OwnServer):
    """It lists a model only once a request has loaded it, and drops the oldest messages of too long a prompt."""

    model, no_images = "qwen3", "this model is missing data required for image input"
    loaded, dropped = False, 0

    def look_up(self, request):
        running = [{"name": f"{self.model}:latest", "context_length": self.window}] * self.loaded
        return {"/api/ps": {"models": running}, "/api/show": {"capabilities": ["completion", "tools"]}}.get(
            request.path
        )

    def fit(self, request):
        self.loaded, messages = True, request.body["messages"]
        while self.size(request) > self.window and len(request.messages) > 1:
            messages.remove(request.messages[0])
            self.dropped += 1


class LlamaCpp(OwnServer):
    model, reasoning_field = "smollm2", "reasoning_content"
    overflow = "request ({size} tokens) exceeds the available context size ({window} tokens), try increasing it"
    no_images = "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj"

    def look_up(self, request):
        props = {"default_generation_settings": {"n_ctx": self.window}, "modalities": {"vision": False}}
        return props if request.path == "/props" else None


class Vllm(OwnServer):
    model, no_images = "Qwen/Qwen3-32B", "Qwen/Qwen3-32B is not a multimodal model"

    def look_up(self, request):
        return {"data": [{"id": self.model, "max_model_len": self.window}]} if request.path == "/v1/models" else None
