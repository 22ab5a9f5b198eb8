"""Sending notices and messages, from a thread of their own, so that no commit ever waits for the broker."""

import json
import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import redis

from seams.broker import connection, messages
from seams.records.notices import Channel, Notice
from seams.records.routes import PLAIN_JOBS, Route, queue_of
from seams.runtime import tls
from seams.runtime.supervision import supervised_thread

log = logging.getLogger(__name__)

MAX_PENDING = 50_000
QUEUE_LIFE = 3600
FEW_WORKERS = 16
"""Up to so many hear of every run on a route. In a larger fleet, that would make each run cost more."""
QUIET_MS = 2
"""There, a route is announced once in this time for each worker. Its messages go on, and wake one worker each."""


def channel_name(channel: Channel, key: str = "") -> str:
    """Each worker and each session has channels of its own, since few processes want their notices."""
    own = channel in (Channel.WORKER, Channel.SESSION, Channel.DELTA)
    return f"seams:{channel}:{key}" if own else f"seams:{channel}"


def volume_channel(volume: str) -> str:
    return f"{channel_name(Channel.ROUTE)}:{volume}"


class Publisher:
    """What cannot be sent is dropped. Every reader also looks at the ledger by itself, now and then."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = connection.connect(url)
        self._pending: deque[Notice] = deque(maxlen=MAX_PENDING)
        self._wanted = threading.Event()
        self._closing = False
        self._failing = False
        self._workers = 0
        """How many heard of a route the last time."""
        self._thread = supervised_thread("The publisher", self._run)

    def __call__(self, notices: Sequence[Notice]) -> None:
        self._pending.extend(notices)
        self._wanted.set()

    def nudge(self, task: str, queue: str) -> None:
        """Call a task with no route, on one consumer's own queue."""
        self([Notice(Channel.ROUTE, queue, task)])

    def close(self) -> None:
        self._closing = True
        self._wanted.set()
        self._thread.join(connection.TIMEOUT)
        self._client.close()

    def _run(self) -> None:
        while self._pending or not self._closing:
            self._wanted.wait()
            self._wanted.clear()
            try:
                self._send([self._pending.popleft() for _ in range(len(self._pending))])
            except (redis.RedisError, OSError) as error:
                if not self._failing:
                    broker = f"broker at {connection.shown(self._url)}"
                    cause = tls.refusal(f"the {broker}", error) or f"The {broker} is unavailable ({error})."
                    log.warning("%s Work goes on, more slowly.", cause)
                self._failing = True
            else:
                self._failing = False
            if self._closing:
                self._wanted.set()

    def _send(self, notices: list[Notice]) -> None:
        pipeline = self._client.pipeline(transaction=False)
        batches: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        rationed: list[str] = []

        def push(task: str, queue: str, route: str | None, count: int) -> None:
            pipeline.lpush(
                queue, *(messages.message(task, queue, route) for _ in range(min(count, messages.MAX_MESSAGES)))
            )
            pipeline.ltrim(queue, 0, messages.MAX_MESSAGES - 1)
            if route != PLAIN_JOBS:
                pipeline.expire(queue, QUEUE_LIFE)

        for notice, count in Counter(each for each in notices if each.channel is not Channel.DELTA).items():
            if notice.channel is Channel.ROUTE and notice.data:
                push(notice.data, notice.key, None, 1)
                continue
            if notice.channel is Channel.ROUTE:
                task, queue = messages.destination(notice.key)
                push(task, queue, notice.key, count)
            if notice.key in (PLAIN_JOBS, messages.FIRE):
                continue
            name = channel_name(notice.channel, notice.key)
            if notice.channel is Channel.ROUTE and self._workers > FEW_WORKERS:
                if not (volume := Route.parse(notice.key).volume):
                    rationed.append(notice.key)
                    continue
                name = volume_channel(volume)
            batches[name].append((notice.key, notice.data))
        deltas: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for notice in notices:
            if notice.channel is Channel.DELTA:
                deltas[channel_name(notice.channel, notice.key)].append((notice.key, notice.data))
        # Deltas first: a message's last ones must not follow the notice that it is whole.
        to_all = batches.pop(channel_name(Channel.ROUTE), [])
        for name, batch in (deltas | batches).items():
            pipeline.publish(name, json.dumps(batch))
        if rationed:
            for route in rationed:
                pipeline.set(f"{queue_of(route)}:announced", 1, nx=True, px=QUIET_MS * self._workers)
            turns = pipeline.execute()[-len(rationed) :]
            to_all = [(route, "") for route, ours in zip(rationed, turns, strict=True) if ours]
        if to_all:
            pipeline.publish(channel_name(Channel.ROUTE), json.dumps(to_all))
            self._workers = pipeline.execute()[-1]
        else:
            pipeline.execute()
