"""fakeredis behind a Unix socket, for a machine with no Redis.

fakeredis's own server polls each connection from a thread. This one sleeps until a client writes. It builds on
fakeredis's private socket class, which is why `pyproject.toml` bounds that package's version from above.
"""

import asyncio
import select
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import redis
from fakeredis import FakeServer
from fakeredis._clients._tcp_server import encode_reply
from fakeredis._helpers import NoResponse, SimpleError, SimpleString
from fakeredis._socket._fakesocket import FakeSocket

MAX_UNSENT_BYTES = 32 * 2**20
"""A subscriber this far behind is dropped, as Redis drops it."""

_PUSHES = (b"message", b"pmessage", b"subscribe", b"psubscribe", b"unsubscribe", b"punsubscribe")


@dataclass(frozen=True)
class _Blocked:
    """A command such as BRPOP that found nothing yet."""

    attempt: Callable[[bool], Any]
    timer: asyncio.TimerHandle | None


class _Broker:
    def __init__(self) -> None:
        self.data = FakeServer()
        self.blocked: dict[_Client, _Blocked] = {}
        self._changed = False

    def changed(self) -> None:
        if self.blocked and not self._changed:
            self._changed = True
            asyncio.get_running_loop().call_soon(self._serve_blocked)

    def _serve_blocked(self) -> None:
        """The client that has waited longest is served first, which spreads work over the workers."""
        self._changed = False
        for client, command in list(self.blocked.items()):
            if client.hung_up():
                continue
            with self.data.lock:
                reply = command.attempt(False)
            if reply is not None:
                client.unblock(reply)


class _Client(FakeSocket):
    def __init__(self, broker: _Broker, transport: asyncio.Transport) -> None:
        super().__init__(broker.data, 0, client_class=redis.Redis, client_info={"resp": 2})
        self._broker = broker
        self._transport = transport

    def hung_up(self) -> bool:
        """Asks the kernel, since the event loop may not have read the end of the stream yet."""
        if self._transport.is_closing():
            return True
        poll = select.poll()
        poll.register(self._transport.get_extra_info("socket"), select.POLLHUP)
        return bool(poll.poll(0))

    def put_response(self, msg: Any) -> None:
        if self._transport.is_closing():
            return
        protocol = self._client_info.protocol_version
        frame = encode_reply(self._decode_result(msg), protocol)
        if protocol == 3 and isinstance(msg, list) and len(msg) > 2 and msg[0] in _PUSHES:
            frame = b">" + frame[1:]
        self._transport.write(frame)
        if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self._transport.abort()

    def _decode_result(self, result: Any) -> Any:
        """Unlike fakeredis's, it leaves errors as the server words them, so that a client sees NOSCRIPT as such."""
        if isinstance(result, list):
            return [self._decode_result(each) for each in result]
        return result.value if isinstance(result, SimpleString) else result

    def _blocking(
        self, timeout: float | None, func: Callable[[bool], Any], shape: Callable[[Any], Any] | None = None
    ) -> Any:
        reply = func(True)
        if reply is not None or self._in_transaction:
            return reply
        timer = asyncio.get_running_loop().call_later(timeout, self.unblock, None) if timeout else None
        self._db.add_change_callback(self._broker.changed)
        self._broker.blocked[self] = _Blocked(func, timer)
        self.pause()
        return NoResponse()

    def unblock(self, reply: Any) -> None:
        self._stop_waiting()
        self.put_response(reply)
        self.resume()

    def _stop_waiting(self) -> None:
        if (command := self._broker.blocked.pop(self, None)) and command.timer:
            command.timer.cancel()

    def close(self) -> None:
        self._stop_waiting()
        self.kill()


class _Connection(asyncio.Protocol):
    def __init__(self, broker: _Broker) -> None:
        self._broker = broker

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._client = _Client(self._broker, self._transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._client.sendall(data)
        except SimpleError as error:  # not the Redis protocol
            self._client.put_response(error)
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._client.close()


async def _serve(socket: Path) -> None:
    loop, broker, stop = asyncio.get_running_loop(), _Broker(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    server = await loop.create_unix_server(lambda: _Connection(broker), str(socket), backlog=511)
    await stop.wait()
    server.close()
    socket.unlink(missing_ok=True)


def serve(socket: Path) -> None:
    asyncio.run(_serve(socket))
