"""Anthropic, with a model that binds its thinking."""

import json
import re

from support.profiles.base import EFFORTS, Profile, ids, need, seal
from support.replies import anthropic_stream


class Anthropic(Profile):
    """A signature holds for the system prompt, the tools and the messages that came before its block."""

    path, protocol, model = "/v1/messages", "anthropic", "claude-opus-5-6"
    overflow = "prompt is too long: {size} tokens > {window} maximum"
    fields = {
        "text": {"text"},
        "image": {"source"},
        "thinking": {"thinking", "signature"},
        "tool_use": {"id", "name", "input"},
        "tool_result": {"tool_use_id", "content", "is_error"},
    }

    def wrap(self, error):
        return {"type": "error", "error": error}

    def blocks(self, content):
        listed = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in listed]

    def signature(self, body, index):
        before = [[message["role"], self.blocks(message["content"])] for message in body["messages"][:index]]
        return seal(self.blocks(body.get("system")), self.blocks(body.get("tools")), before)

    def check(self, body):
        need(body.get("max_tokens"), "max_tokens: Field required")
        need(
            json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided."
        )
        need(body.get("thinking", {}).get("type", "adaptive") == "adaptive", "This thinking.type is not supported.")
        need(body.get("output_config", {}).get("effort", "low") in EFFORTS[2:], "output_config.effort: Invalid value")
        need(body["messages"][-1]["role"] == "user", "The conversation must end with a user message.")
        self.check_tools(body.get("tools", []), "input_schema")
        waiting = []
        for index, message in enumerate(body["messages"]):
            blocks = self.blocks(message["content"])
            need(blocks, f"messages.{index}: all messages must have non-empty content")
            answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            need(set(answered) == set(waiting), "`tool_use` ids were found without `tool_result` blocks right after.")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            need(all(re.fullmatch(r"[\w-]+", id) for id in waiting), "tool_use.id: String should match pattern")
            for block in blocks:
                need(block.keys() - {"type"} <= self.fields[block["type"]], "Extra inputs are not permitted")
                need(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text")
                if block["type"] == "thinking":
                    bound = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                    need(block["signature"] == self.signature(body, index), f"messages.{index}.content.0: {bound}")

    def render(self, reply, request):
        signature = self.signature(request.body, len(request.body["messages"]))
        return anthropic_stream(reply, next(ids), (self.size(request), 20), signature)
