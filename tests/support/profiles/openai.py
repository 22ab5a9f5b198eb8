"""OpenAI, whose current models take tools only through the Responses API."""

from itertools import pairwise

from support.profiles.base import EFFORTS, Profile, Refusal, ids, need, parts_of
from support.replies import responses_stream


class OpenAi(Profile):
    path, protocol, model = "/v1/responses", "openai-responses", "gpt-5.6"
    overflow = "Your input exceeds the context window of this model. Please adjust your input and try again."
    fields = {
        "message": {"type", "id", "role", "content", "status", "phase"},
        "reasoning": {"type", "id", "summary", "content", "encrypted_content", "status"},
        "function_call": {"type", "id", "call_id", "name", "arguments", "status"},
        "function_call_output": {"type", "call_id", "output"},
    }

    def elsewhere(self):
        return f"Function tools are not supported for {self.model} in /v1/chat/completions. Use /v1/responses."

    def check(self, body):
        for name in body.keys() & {"messages", "max_tokens", "stream_options", "reasoning_effort", "temperature"}:
            raise Refusal(f"Unsupported parameter: '{name}'.")
        need(body.get("store") is False, "Storing is not allowed for this organization.")
        need(body.get("reasoning", {}).get("effort", "low") in EFFORTS, "Unsupported value for 'reasoning.effort'.")
        self.check_tools(body.get("tools", []), "parameters")
        for tool in body.get("tools", []):
            all_required = set(tool["parameters"].get("required", ())) == set(tool["parameters"].get("properties", ()))
            need(tool.get("strict") is False or all_required, "'required' must include every key in properties.")
        items = [{"type": "message"} | item for item in body["input"]]
        for item, following in pairwise([*items, {}]):
            for name in item.keys() - self.fields[item["type"]]:
                raise Refusal(f"Unknown parameter: 'input[].{name}'.")
            self.check_item(item, following, [each.get("id") for each in items])
        calls, outputs = ([i["call_id"] for i in items if i["type"] == kind] for kind in list(self.fields)[2:])
        need(sorted(calls) == sorted(outputs), "No tool output found for function call.")
        need(all(len(id) <= 64 for id in calls), "Invalid 'call_id': string too long.")

    def check_item(self, item, following, ids):
        id = item.get("id", "")
        if item["type"] == "reasoning":
            gone = f"Item with id '{id}' not found. Items are not persisted when `store` is set to false."
            need(item.get("encrypted_content"), gone, 404)
            whole = item["encrypted_content"] == f"sealed-{id}"
            need(whole, f"The encrypted content for item {id} could not be verified.", code="invalid_encrypted_content")
            need(
                following.get("id"),
                f"Item '{id}' of type 'reasoning' was provided without its required following item.",
            )
        elif "_after_" in id:
            need(id.partition("_after_")[2] in ids, f"Item '{id}' was provided without its required 'reasoning' item.")
        wanted = ("output_text",) if item.get("role") == "assistant" else ("input_text", "input_image")
        for part in (
            [] if item["type"] == "reasoning" else parts_of({"content": item.get("content", item.get("output"))})
        ):
            need(part["type"] in wanted, f"Invalid value: '{part['type']}'.")

    def render(self, reply, request):
        return responses_stream(reply, next(ids), (self.size(request), 20))
