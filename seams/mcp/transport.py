"""How a server is reached: a process of the worker's, or a URL."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Self

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BeforeValidator, Field, model_validator

from seams.kernel import Config, ConfigPath
from seams.kernel.paths import Located
from seams.mcp.bounds import BOUNDED_UTF_8, MAX_REPLY_BYTES, bound
from seams.records.base import HeaderValue, Name
from seams.records.durations import Duration

log = logging.getLogger(__name__)

KEPT_STDERR = 1000


def _beside_its_file(word: object) -> object:
    return str(word.folder / word) if isinstance(word, Located) and word.startswith(("./", "../")) else word


Word = Annotated[str, BeforeValidator(_beside_its_file)]


class ServerConfig(Config):
    name: Name | None = None
    command: Word | None = None
    args: list[Word] = []
    env: dict[str, str] = Field(default={}, repr=False)
    cwd: ConfigPath | None = None
    url: str | None = Field(default=None, pattern=r"^https?://", repr=False)
    headers: dict[Name, HeaderValue] = Field(default={}, repr=False)
    tools: list[str] | None = None
    """Those to offer, by the server's names for them. By default, all."""
    start_timeout: Duration = timedelta(seconds=30)
    timeout: Duration = timedelta(minutes=5)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if (self.command and self.headers) or (self.url and (self.args or self.env or self.cwd)):
            raise ValueError("args, env and cwd go with a command, and headers with a url")
        return self


class Link:
    """One connection's transport. It calls `opened` once it is there, and `ended` when the server's side closes."""

    def __init__(self, config: ServerConfig, opened: Callable[[], object], ended: Callable[[], object]) -> None:
        self._config = config
        self._opened, self._ended = opened, ended
        self._stderr = b""
        self._refusal = ""

    @property
    def last_words(self) -> str:
        """The end of the process's stderr, or the last HTTP status that was an error."""
        return self._refusal or self._stderr.decode(errors="replace")

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            reader, writer = await (self._http(stack) if self._config.url else self._stdio(stack))
            self._opened()
            yield _Watched(reader, self._ended), writer

    async def _http(self, stack: AsyncExitStack) -> Any:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._refusal = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""

        timeout = httpx2.Timeout(self._config.start_timeout.total_seconds(), read=None)
        client = httpx2.AsyncClient(
            headers=self._config.headers, timeout=timeout, event_hooks={"response": [note, bound]}
        )
        await stack.enter_async_context(client)
        return await stack.enter_async_context(
            streamable_http_client(self._config.url or "", http_client=client, max_sse_event_size=MAX_REPLY_BYTES)
        )

    async def _stdio(self, stack: AsyncExitStack) -> Any:
        config, loop = self._config, asyncio.get_running_loop()
        # Not the folder of the composition file: many servers load a `.env` from where they run, and the home has one.
        cwd = config.cwd or stack.enter_context(TemporaryDirectory(prefix="seams-mcp-", ignore_cleanup_errors=True))
        source, sink = os.pipe()
        stack.callback(os.close, source)
        errlog = stack.enter_context(os.fdopen(sink, "w"))
        os.set_blocking(source, False)
        loop.add_reader(source, self._read_stderr, source)
        stack.callback(self._read_stderr, source)
        stack.callback(loop.remove_reader, source)
        # To `env` the SDK adds only HOME, LOGNAME, PATH, SHELL, TERM and USER, so no credential of the worker's.
        server = StdioServerParameters(
            command=config.command or "", args=config.args, env=config.env, cwd=cwd, encoding=BOUNDED_UTF_8
        )
        return await stack.enter_async_context(stdio_client(server, errlog))

    def _read_stderr(self, source: int) -> None:
        with suppress(BlockingIOError):
            data = os.read(source, 1 << 16)
            log.debug("%s: %r", self._config.command, data)
            self._stderr = (self._stderr + data)[-KEPT_STDERR:]


class _Watched:
    def __init__(self, stream: Any, ended: Callable[[], object]) -> None:
        self._stream = stream
        self._ended = ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended()
        await self._stream.aclose()
