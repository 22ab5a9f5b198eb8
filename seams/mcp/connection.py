"""One MCP server: connected at start, and again by the first call after it has died."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from seams.mcp import bounds, replies
from seams.mcp.transport import Link, ServerConfig
from seams.records.durations import format_duration
from seams.tools.definition import ToolError

log = logging.getLogger(__name__)

MAX_TOOLS = 1000
MAX_PAGES = 200
_UNREAD = "The call may have taken effect."

OnTools = Callable[[list[types.Tool]], Awaitable[None]]


class _Connection:
    """The SDK's client must be entered and left by one task, and cancels that task when it fails. So it has its own."""

    def __init__(self, config: ServerConfig, on_tools: OnTools) -> None:
        self.client: Client | None = None
        self.instructions: str | None = None
        self.ended = False
        self.settled = asyncio.Event()
        self._config = config
        self._on_tools = on_tools
        self._news = asyncio.Event()
        self._link = Link(config, self._start_clock, self._end)
        self._scope = anyio.CancelScope()
        self._cause = f"no answer in {format_duration(config.start_timeout)}, its start_timeout"
        self._task = asyncio.create_task(self._hold())

    @property
    def cause(self) -> str:
        """Why it ended, in one line."""
        text = f"{self._cause}: {self._link.last_words}" if self._link.last_words.strip() else self._cause
        config = self._config
        for secret in [*config.env.values(), *config.headers.values(), config.url or ""]:
            text = text.replace(secret, "***") if len(secret) >= 8 else text
        return " ".join("".join(char if char.isprintable() else " " for char in text).split())

    async def close(self) -> None:
        self.ended = True
        self._scope.cancel()
        await asyncio.wait([self._task])

    def _start_clock(self) -> None:
        """Not sooner: asyncio leaks a pipe if it is cancelled while it starts a process."""
        self._scope.deadline = anyio.current_time() + self._config.start_timeout.total_seconds()

    def _end(self) -> None:
        self.ended = True
        self._news.set()

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with (
                    Client(
                        self._link.open(), message_handler=self._notice, cache=None, middleware=[replies.mend]
                    ) as client,
                    anyio.create_task_group() as group,
                ):
                    await self._on_tools(await _list_tools(client))
                    self.instructions = client.instructions
                    self._scope.deadline, self._cause, self.client = float("inf"), "the connection closed", client
                    self.settled.set()
                    group.start_soon(self._subscribe, client)
                    await self._follow(client)
                    group.cancel_scope.cancel()
        except Exception as error:
            first: BaseException = error
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            self._cause = str(first)[:500] or type(first).__name__
        finally:
            self.ended = True
            self.settled.set()

    async def _follow(self, client: Client) -> None:
        while await self._news.wait() and not self.ended:
            self._news.clear()
            try:
                with anyio.fail_after(self._config.start_timeout.total_seconds()):
                    await self._on_tools(await _list_tools(client))
            except (MCPError, ToolError, TimeoutError, ValueError) as error:
                log.warning("An MCP server changed its tools, and did not list them: %r", error)

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._news.set()

    async def _subscribe(self, client: Client) -> None:
        """Newer servers announce changes only to a subscriber. Older ones refuse this, and notify unasked."""
        tools = client.server_capabilities.tools
        if tools and tools.list_changed:
            with suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._news.set()  # for a change since the first listing
                    async for _ in changes:
                        self._news.set()


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            return tools
    raise ToolError(f"it lists more than {MAX_TOOLS} tools, or more than {MAX_PAGES} pages of them")


class Server:
    def __init__(self, name: str, config: ServerConfig, on_tools: OnTools) -> None:
        self._name = f"The MCP server '{name}'"
        self._config = config
        self._on_tools = on_tools
        self._connection: _Connection | None = None
        self._lock = asyncio.Lock()
        self._closed = False
        self.instructions: str | None = None
        """What the server has to say to a model about its tools."""

    async def connect(self) -> tuple[_Connection, Client]:
        async with self._lock:
            if self._connection and self._connection.ended:
                await self._connection.close()
                self._connection = None
            if self._closed:
                raise ToolError(f"{self._name} has been shut down.")
            connection = self._connection = self._connection or _Connection(self._config, self._on_tools)
        await connection.settled.wait()
        if connection.client is None:
            what, keys = ("cannot be reached", "url and headers") if self._config.url else ("did not start", "command")
            raise ToolError(f"{self._name} {what} ({connection.cause}). Check the {keys} in its row's config.")
        self.instructions = connection.instructions
        return connection, connection.client

    async def call(self, tool: str, arguments: dict[str, Any], again: bool = True) -> types.CallToolResult:
        connection, client = await self.connect()
        try:
            return await client.call_tool(tool, arguments, self._config.timeout.total_seconds())
        except SessionNotFoundError:
            # The server was restarted and turned the call away, so it is safe to send again.
            await connection.close()
            if again:
                return await self.call(tool, arguments, again=False)
            raise ToolError(f"{self._name} keeps losing its session.") from None
        except RequestTimeoutError:
            limit = format_duration(self._config.timeout)
            raise ToolError(f"{self._name} did not answer within {limit}. The outcome is unknown.") from None
        except ConnectionClosedError as error:
            await connection.close()
            self._check_size(f"{error} {connection.cause}")
            remedy = "The outcome is unknown. The next call connects again."
            raise ToolError(f"{self._name} went away during the call ({connection.cause}). {remedy}") from None
        except MCPError as error:
            self._check_size(str(error))
            if error.code == types.PARSE_ERROR:
                raise ToolError(f"{self._name} sent a reply that cannot be read ({error}). {_UNREAD}") from None
            details = "" if error.data in (None, "") else f" {json.dumps(error.data, ensure_ascii=False)}"
            raise ToolError(f"{self._name} refused the call: {error}{details}") from None

    def _check_size(self, failure: str) -> None:
        if bounds.was_passed(failure):
            remedy = f"{_UNREAD} Ask for less at a time."
            raise ToolError(f"{self._name} sent {bounds.TOO_LARGE}, which was not read. {remedy}") from None

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            await self._connection.close()
