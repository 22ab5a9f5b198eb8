"""The two ways to do I/O. The client's logic is written once, as coroutines, over either.

The coroutines of `BlockingTransport` block and never suspend, so `finish` can run them with no event loop.
Both use httpcore, which takes 37 ms of CPU to load and set up where httpx takes 106, since every command pays that.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from ipaddress import ip_address
from ssl import SSLContext
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import httpcore

T = TypeVar("T")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str | None) -> str | None:
    """The proxy that the environment names for `url`. Loopback is always reached directly."""
    if url is None or is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    target = urlsplit(url)
    address = getproxies().get(target.scheme)
    if not address or proxy_bypass(target.netloc):
        return None
    return address if "://" in address else f"http://{address}"


def _proxy(address: str | None) -> httpcore.Proxy | None:
    if address is None:
        return None
    proxy = urlsplit(address)
    auth = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
    return httpcore.Proxy(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", auth=auth)


class Transport(ABC):
    @abstractmethod
    async def send(self, request: httpcore.Request) -> httpcore.Response: ...

    @abstractmethod
    def body(self, response: httpcore.Response) -> AsyncGenerator[bytes, None]: ...

    @abstractmethod
    async def release(self, response: httpcore.Response) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def call(self, slow: Callable[[], T]) -> T: ...

    @abstractmethod
    async def close(self) -> None: ...


# No cap on connections, since each wait holds one. Idle ones are dropped before a server or a proxy would.
_POOL: dict[str, Any] = {"max_connections": None, "max_keepalive_connections": 32, "keepalive_expiry": 4}


class BlockingTransport(Transport):
    def __init__(self, proxy: str | None, trust: SSLContext | None = None) -> None:
        self._pool = httpcore.ConnectionPool(trust, proxy=_proxy(proxy), **_POOL)

    def __del__(self) -> None:
        self._pool.close()

    async def send(self, request: httpcore.Request) -> httpcore.Response:
        return self._pool.handle_request(request)

    async def body(self, response: httpcore.Response) -> AsyncGenerator[bytes, None]:
        for chunk in response.iter_stream():
            yield chunk

    async def release(self, response: httpcore.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def call(self, slow: Callable[[], T]) -> T:
        return slow()

    async def close(self) -> None:
        self._pool.close()


class AsyncTransport(Transport):
    def __init__(self, proxy: str | None, trust: SSLContext | None = None) -> None:
        import asyncio  # slow to import, and the command line has no use for it

        self._asyncio = asyncio
        self._pool = httpcore.AsyncConnectionPool(trust, proxy=_proxy(proxy), **_POOL)

    async def send(self, request: httpcore.Request) -> httpcore.Response:
        return await self._pool.handle_async_request(request)

    async def body(self, response: httpcore.Response) -> AsyncGenerator[bytes, None]:
        async for chunk in response.aiter_stream():
            yield chunk

    async def release(self, response: httpcore.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await self._asyncio.sleep(seconds)

    async def call(self, slow: Callable[[], T]) -> T:
        return await self._asyncio.to_thread(slow)

    async def close(self) -> None:
        await self._pool.aclose()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that works over a `BlockingTransport`."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("A blocking call suspended")


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """The items of an asynchronous generator that works over a `BlockingTransport`."""
    try:
        while True:
            yield finish(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())
