"""An HTTP endpoint that answers a JSON request with a stream of JSON events."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache, cached_property
from typing import Any

import httpx
from httpx_sse import EventSource

from seams.llm import failures
from seams.llm.definition import ErrorCode, LlmError
from seams.records.base import SHORTEST_KEY, storable
from seams.records.durations import format_duration

MAX_EVENT_BYTES = 16 << 20
MAX_ERROR_BYTES = 64 << 10
MAX_LOOK_UP_BYTES = 16 << 20
LOOK_UP_TIMEOUT = 10
MAX_IDLE_CONNECTIONS = 64
DONE = "[DONE]"
UNREACHABLE = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@dataclass(frozen=True)
class Remedies:
    """The settings that a user should look at, by their names."""

    url: str
    key: str
    model: str


@dataclass
class Endpoint:
    url: httpx.URL
    headers: Mapping[str, str] = field(repr=False)
    key: str | None = field(repr=False)
    remedies: Remedies
    connect_timeout: timedelta
    idle_timeout: timedelta
    timeout: timedelta
    # A client for each stream: one shared pool scans all its connections at every request, which is quadratic.
    _idle: list[httpx.AsyncClient] = field(default_factory=list)
    _closed: bool = False

    @cached_property
    def address(self) -> str:
        """The URL, without the parts that may hold a key."""
        return str(self.url.copy_with(userinfo=b"", query=None))

    @property
    def name(self) -> str:
        return f"The model at {self.address}"

    async def events(self, body: Mapping[str, Any], last: str) -> AsyncGenerator[dict[str, Any], None]:
        """Ends with an event whose `type` is `last`, if the server sends one. `[DONE]` counts as such a type.

        An error inside the stream is an event with the field `error`, however it was sent.
        """
        try:
            async with self._exchange(self.url, body, "text/event-stream") as response:
                if response.status_code != 200 or "json" in (kind := response.headers.get("content-type", "")):
                    raise await self._refusal(response)
                if "html" in kind:
                    raise self._error(ErrorCode.BAD_REQUEST, f"answered with a web page. Check {self.remedies.url}.")
                async with aclosing(self._parse(response, last)) as events:
                    async for event in events:
                        yield event
        except httpx.HTTPError as error:
            raise self._broken(error) from None

    async def look_up(self, url: httpx.URL, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The JSON object at another URL of the server, or an empty one. Raises only if there is no connection."""
        data = bytearray()
        try:
            async with asyncio.timeout(LOOK_UP_TIMEOUT), self._exchange(url, body, "application/json") as response:
                async for part in response.aiter_bytes():
                    data += part
                    if len(data) > MAX_LOOK_UP_BYTES:
                        return {}
            found = json.loads(data) if response.status_code == 200 else None
        except UNREACHABLE:
            raise
        except (httpx.HTTPError, TimeoutError, ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            await self._idle.pop().aclose()

    def failure(self, error: Any) -> LlmError:
        """For an error object inside a stream."""
        return self._explained(failures.classify_event(error), "broke off", json.dumps(error))

    def _connect(self) -> httpx.AsyncClient:
        headers = httpx.Headers({"content-type": "application/json"})
        headers.update({"accept-encoding": "identity", "user-agent": "seams"})
        headers.update(self.headers)
        timeout = httpx.Timeout(self.idle_timeout.total_seconds(), connect=self.connect_timeout.total_seconds())
        return httpx.AsyncClient(headers=headers, timeout=timeout, verify=_tls())

    @asynccontextmanager
    async def _exchange(
        self, url: httpx.URL, body: Mapping[str, Any] | None, accept: str
    ) -> AsyncIterator[httpx.Response]:
        content = storable(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode() if body else None
        reused = bool(self._idle)
        client = self._idle.pop() if reused else self._connect()
        try:
            headers = None if "accept" in self.headers else {"accept": accept}
            request = client.build_request("POST" if body else "GET", url, content=content, headers=headers)
            async with aclosing(await self._send(client, request, reused)) as response:
                yield response
        finally:
            if self._closed or len(self._idle) >= MAX_IDLE_CONNECTIONS:
                await client.aclose()
            else:
                self._idle.append(client)

    async def _send(self, client: httpx.AsyncClient, request: httpx.Request, reused: bool) -> httpx.Response:
        if reused:
            # A server may close a kept connection just as it is used again: llama.cpp does so after a stream.
            with suppress(httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
                return await client.send(request, stream=True)
        return await client.send(request, stream=True)

    async def _parse(self, response: httpx.Response, last: str) -> AsyncGenerator[dict[str, Any], None]:
        deadline, unparsed = time.monotonic() + self.timeout.total_seconds(), 0

        async def bounded() -> AsyncGenerator[bytes, None]:
            nonlocal unparsed
            async for data in response.aiter_bytes():
                if (unparsed := unparsed + len(data)) > MAX_EVENT_BYTES:
                    raise self._error(ErrorCode.BROKEN_STREAM, f"sent an event of over {MAX_EVENT_BYTES >> 20} MiB.")
                if time.monotonic() > deadline:
                    raise self._error(
                        ErrorCode.BROKEN_STREAM, f"took over {format_duration(self.timeout)}, its timeout."
                    )
                yield data
            yield b"\n\n"  # Some servers leave their last event unterminated.

        async with aclosing(bounded()) as content:
            stream = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=content)
            stream.encoding = "utf-8-sig"
            async with aclosing(EventSource(stream).aiter_sse()) as events:
                async for sse in events:
                    unparsed = 0
                    # To keep a connection alive, some proxies send a comment or a null as data.
                    text = "\n".join(line for line in sse.data.split("\n") if not line.lstrip().startswith(":")).strip()
                    if text not in ("", "null"):
                        event = self._decode(text)
                        failed = "error" in (sse.event, event.get("type")) and not event.get("error")
                        yield {"error": event or "no reason"} if failed else event
                        if event.get("type") == last:
                            # A connection can be used again only if its response was read to the end.
                            with suppress(TimeoutError, httpx.HTTPError):
                                async with asyncio.timeout(0.25):
                                    await anext(events, None)
                            return

    def _decode(self, text: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(event := {"type": DONE} if text == DONE else json.loads(text, strict=False), dict):
                return event
        raise self._explained(ErrorCode.BROKEN_STREAM, "sent an event that is not a JSON object", text)

    async def _refusal(self, response: httpx.Response) -> LlmError:
        data, status = b"", response.status_code
        async for part in response.aiter_bytes():
            if len(data := data + part) > MAX_ERROR_BYTES:
                break
        text = data.decode(errors="replace")
        if status == 200:
            with suppress(ValueError, RecursionError, TypeError, KeyError):
                return self.failure(json.loads(text)["error"])
            return self._explained(ErrorCode.UNSUPPORTED, "did not stream its answer", text)
        remedy = f" Check {self.remedies.url} (it usually ends in /v1) and {self.remedies.model}."
        error = self._explained(
            failures.classify(status, text), f"answered {status}", text, remedy * (status in (404, 405) or status < 400)
        )
        error.retry_after = failures.retry_after(response.headers)
        error.should_retry = {"true": True, "false": False}.get(response.headers.get("x-should-retry", "").lower())
        return error

    def _explained(self, code: ErrorCode, what: str, body: str, remedy: str = "") -> LlmError:
        if code is ErrorCode.AUTH:
            remedy = f" {'Check' if self.key else 'Set'} {self.remedies.key}."
        masked = body.replace(self.key, "***") if self.key and len(self.key) >= SHORTEST_KEY else body
        said = failures.words(masked).rstrip(".")
        error = self._error(code, f"{what}: {said}.{remedy}" if said else f"{what}.{remedy}")
        error.body = masked
        return error

    def _broken(self, error: httpx.HTTPError) -> LlmError:
        if isinstance(error, UNREACHABLE):
            why = str(error) or f"no connection in {format_duration(self.connect_timeout)}"
            remedy = f"Check {self.remedies.url}, and that the server is running."
            return self._error(ErrorCode.UNREACHABLE, f"cannot be reached ({why}). {remedy}")
        if isinstance(error, httpx.TimeoutException):
            silence = format_duration(self.idle_timeout)
            return self._error(ErrorCode.BROKEN_STREAM, f"was silent for {silence}, its idle_timeout.")
        return self._error(ErrorCode.BROKEN_STREAM, f"broke off: {str(error) or type(error).__name__}")

    def _error(self, code: ErrorCode, what: str) -> LlmError:
        return LlmError(code, f"{self.name} {what}")
