"""What a keeper and its clients agree on.

They exchange JSON objects, one a line, over a socket in the keeper's folder. A request has an `op`, and gets a reply
if it has an `id`; a reply with `error` is a refusal. Unasked, the keeper sends the `state` of the processes that a
client started or attached to. Output does not cross the socket: a state says how much of each spool file is ready.
"""

import json
from typing import Any

VERSION = 1
"""Of the protocol and of the spool. Fields may be added within a version."""

SOCKET = "socket"
SPOOL = "spool"
STREAMS = ("stdout", "stderr")

Message = dict[str, Any]


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


class Decoder:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        self._pending += data
        if b"\n" not in data:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return [json.loads(line) for line in lines]
