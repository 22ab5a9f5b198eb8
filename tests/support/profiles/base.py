"""What all profiles share."""

import json
import re
from hashlib import sha256
from itertools import count

from support.replies import Failure

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
ids = count()


class Refusal(Exception):
    def __init__(self, message, status=400, **fields):
        self.status, self.error = status, {"message": message, "type": "invalid_request_error", **fields}


def need(condition, message, status=400, **fields):
    if not condition:
        raise Refusal(message, status, **fields)


def seal(*what):
    return sha256(json.dumps(what, sort_keys=True).encode()).hexdigest()[:24]


def parts_of(message):
    return message["content"] if isinstance(message.get("content"), list) else []


class Profile:
    path = "/v1/chat/completions"
    protocol = "openai"
    model = "model"
    overflow = "This model's maximum context length is {window} tokens. Please reduce the length of the messages."
    takes_images = True
    tells_window = False

    def __init__(self, window=100_000):
        self.window, self.refusals = window, []

    def size(self, request):
        return len(json.dumps(request.body)) // 4

    def look_up(self, request):
        """The JSON that answers a request for anything but an answer, or None."""

    def refuse(self, request):
        try:
            need(request.path == self.path, self.elsewhere(), 404)
            need(request.body.get("stream") is True, "This profile only streams.")
            self.check(request.body)
            self.fit(request)
        except Refusal as refusal:
            self.refusals.append(refusal.error["message"])
            return Failure(refusal.status, self.wrap(refusal.error))
        return None

    def elsewhere(self):
        return "Not found"

    def wrap(self, error):
        return {"error": error}

    def fit(self, request):
        need(self.size(request) <= self.window, self.overflow.format(window=self.window, size=self.size(request)))

    def check_tools(self, tools, schema):
        for tool in tools:
            need(re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII), "Invalid 'name': does not match pattern.")
            plain = tool[schema].get("type") == "object" and not tool[schema].keys() & {"anyOf", "oneOf", "allOf"}
            need(plain, "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf' at the top level.")
