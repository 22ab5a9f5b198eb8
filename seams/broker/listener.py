"""Receiving notices. They only hurry things up: whoever waits for one also looks at the ledger after a while."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import redis
from redis.asyncio.client import PubSub

from seams.broker import connection
from seams.broker.publisher import channel_name
from seams.records.notices import Channel, Notice
from seams.runtime.logs import pass_over

log = logging.getLogger(__name__)

Handler = Callable[[Notice], None]

RECONNECT = 0.25
QUIET = 5.0
LOOK_AGAIN = 2.0
LOOK_AGAIN_IN_OUTAGE = 0.25


class Bell:
    def __init__(self, listener: "Listener") -> None:
        self._listener = listener
        self._rung = asyncio.Event()

    def ring(self, _: object = None) -> None:
        self._rung.set()

    async def wait(self, longest: float = LOOK_AGAIN) -> None:
        """Returns at once if it has rung since the last wait, so that a change during a read is not missed."""
        timer = asyncio.get_running_loop().call_later(
            min(longest, LOOK_AGAIN if self._listener.connected else LOOK_AGAIN_IN_OUTAGE), self.ring
        )
        try:
            await self._rung.wait()
        finally:
            timer.cancel()
        self._rung.clear()


class Listener:
    def __init__(self, url: str, *channels: str) -> None:
        connection.redis_url(url)
        self._url = url
        self._channels = set(channels)
        self._handlers: defaultdict[tuple[Channel, str | None], set[Handler]] = defaultdict(set)
        self._pubsub: PubSub | None = None

    @property
    def connected(self) -> bool:
        return self._pubsub is not None

    @contextmanager
    def on(self, channel: Channel, key: str | None, handler: Handler) -> Iterator[None]:
        """A key of None stands for all."""
        self._handlers[channel, key].add(handler)
        try:
            yield
        finally:
            self._handlers[channel, key].discard(handler)
            if not self._handlers[channel, key]:
                del self._handlers[channel, key]

    @asynccontextmanager
    async def following(self, session_id: str, handler: Handler) -> AsyncIterator[None]:
        """A session's deltas, and the notices of its events."""
        names = {channel_name(channel, session_id) for channel in (Channel.DELTA, Channel.SESSION)}
        try:
            with self.on(Channel.DELTA, session_id, handler), self.on(Channel.SESSION, session_id, handler):
                self._channels |= names
                with suppress(redis.RedisError, OSError):
                    if self._pubsub:
                        await self._pubsub.subscribe(*names)
                yield
        finally:
            if (Channel.DELTA, session_id) not in self._handlers:
                self._channels -= names

    async def run(self) -> None:
        while True:
            try:
                async with connection.connect_async(self._url) as client, client.pubsub() as pubsub:
                    await pubsub.subscribe(*self._channels)
                    self._pubsub = pubsub
                    await self._receive(pubsub)
            except (redis.RedisError, OSError):
                pass
            finally:
                self._pubsub = None
            await asyncio.sleep(RECONNECT)

    async def _receive(self, pubsub: PubSub) -> None:
        pinged = False
        while True:
            message = await pubsub.get_message(timeout=QUIET)
            if message is None and pinged:
                return  # the connection is open at our end only
            if pinged := message is None:
                await pubsub.ping()
                if unwanted := set(pubsub.channels) - self._channels:
                    await pubsub.unsubscribe(*unwanted)
            elif message["type"] == "message" and message["channel"] not in self._channels:
                await pubsub.unsubscribe(message["channel"])
            elif message["type"] == "message":
                self._deliver(Channel(message["channel"].split(":")[1]), message["data"])

    def _deliver(self, channel: Channel, text: str) -> None:
        """One notice that cannot be read, or that a handler cannot use, costs no other."""
        try:
            entries = list(json.loads(text))
        except (ValueError, TypeError, RecursionError) as error:
            pass_over(log, f"a message on the channel '{channel}'", error)
            return
        for entry in entries:
            match entry:
                case [str(key), str(data), *_]:
                    self._hand_out(Notice(channel, key, data))
                case _:
                    pass_over(log, f"a notice on the channel '{channel}'", TypeError("it is not a key and its data"))

    def _hand_out(self, notice: Notice) -> None:
        for key in (notice.key, None):
            for handler in list(self._handlers.get((notice.channel, key), ())):
                try:
                    handler(notice)
                except Exception as error:
                    pass_over(log, f"a notice on the channel '{notice.channel}'", error)
