"""What stands in for large output: a preview of its head and tail, and a locator for the whole."""

import codecs
import re
from base64 import b32encode
from zlib import crc32

from seams.errors import InvalidInput
from seams.records.ids import new_id

INLINE_LIMIT = 16 * 1024

_SCHEME = "spill://"


def _check(body: str) -> str:
    return b32encode(crc32(body.encode()).to_bytes(5, "little")).decode().lower()[:4]


def new_spill_id() -> str:
    """140 random bits, then a check of them. So a locator that has expired can be told from one that is mistyped."""
    body = new_id("", 20).removeprefix("_")[:28]
    return body + _check(body)


def was_issued(spill_id: str) -> bool:
    return spill_id[28:] == _check(spill_id[:28])


def locator_of(spill_id: str) -> str:
    return _SCHEME + spill_id


def spill_id_of(locator: str) -> str:
    id = locator.strip().removeprefix(_SCHEME)
    if not re.fullmatch(r"[a-z2-7]{32}", id):
        raise InvalidInput(
            f"{locator!r:.80} is not a locator. One is spill:// and 32 letters and digits, from a preview."
        )
    return id


def _fit_head(data: bytes, room: int) -> bytes:
    """The longest start of `data`, ending between characters, whose text takes no more than `room` bytes."""
    data = data[:room]
    while True:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        excess = len(decoder.decode(data).encode()) - room
        if excess <= 0:
            return data[: len(data) - len(decoder.getstate()[0])]
        data = data[: -max(1, excess // 3)]  # a byte that is no character is shown as three


def _fit_tail(data: bytes, room: int) -> bytes:
    data = data[-room:]
    while True:
        data = re.sub(rb"\A[\x80-\xbf]{1,3}", b"", data)
        excess = len(data.decode(errors="replace").encode()) - room
        if excess <= 0:
            return data
        data = data[max(1, excess // 3) :]


def preview(head: bytes, tail: bytes, size: int, line_ends: int, how_to_read: str, limit: int = INLINE_LIMIT) -> str:
    """`head` and `tail` are the first and the last `limit` bytes or more. The result, as UTF-8, is within `limit`."""
    room = (limit - len(how_to_read.encode()) - 160) // 2
    head, tail = _fit_head(head, room), _fit_tail(tail, room)
    # Whole lines read better, where that costs little.
    if (cut := head.rfind(b"\n") + 1) > len(head) * 0.75:
        head = head[:cut]
    if 0 < (cut := tail.find(b"\n") + 1) < len(tail) * 0.25:
        tail = tail[cut:]
    lines = line_ends + (not tail.endswith(b"\n"))
    first = head.count(b"\n") + 1
    last = max(first, line_ends - tail.count(b"\n"))
    left_out = f"{size - len(head) - len(tail):,} of {size:,} bytes left out, in lines {first} to {last} of {lines}"
    opening = head.decode(errors="replace").removesuffix("\n")
    return f"{opening}\n[{left_out}. {how_to_read}]\n{tail.decode(errors='replace')}"
