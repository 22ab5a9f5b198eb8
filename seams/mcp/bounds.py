"""The limit on a reply. The SDK has one only for events over HTTP, so the others are counted where it reads them."""

import codecs
from collections.abc import AsyncIterator
from contextlib import aclosing
from encodings import utf_8
from typing import Any

import httpx2

MAX_REPLY_BYTES = 16 << 20
TOO_LARGE = f"a reply of more than {MAX_REPLY_BYTES >> 20} MiB"

BOUNDED_UTF_8 = "seams_mcp_utf_8"
"""An encoding for a server's stdout. The SDK keeps the pipe to itself, and a decoder alone sees a line as it grows."""


class _LineDecoder(utf_8.IncrementalDecoder):
    _line = 0

    def decode(self, input: Any, final: bool = False) -> str:
        # A pipe is read in chunks far below the limit, so only a line that spans chunks can pass it.
        first, last = input.find(b"\n"), input.rfind(b"\n")
        if self._line + (len(input) if first < 0 else first) > MAX_REPLY_BYTES:
            raise ValueError(TOO_LARGE)
        self._line = self._line + len(input) if last < 0 else len(input) - last - 1
        return super().decode(input, final)


_CODEC = codecs.CodecInfo(utf_8.encode, utf_8.decode, incrementaldecoder=_LineDecoder, name=BOUNDED_UTF_8)
codecs.register({BOUNDED_UTF_8: _CODEC}.get)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, sent: httpx2.Response) -> None:
        self._sent = sent

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(self._sent.aiter_bytes()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise httpx2.StreamError(TOO_LARGE)  # for this kind, the SDK fails the one request
                yield chunk

    async def aclose(self) -> None:
        await self._sent.aclose()


async def bound(response: httpx2.Response) -> None:
    """A hook that bounds a body which will be read whole. It is counted once decompressed."""
    events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not (events and response.is_success) or response.request.method == "DELETE":
        response.stream = _Body(httpx2.Response(response.status_code, headers=response.headers, stream=response.stream))
        response.headers.pop("content-encoding", None)


def was_passed(failure: str) -> bool:
    """The SDK hands on only the words of what went wrong: ours, or those of its reader of events."""
    return TOO_LARGE in failure or f"exceeded the {MAX_REPLY_BYTES} byte limit" in failure
