"""Sending notices and messages, from a thread of their own, so that no commit ever waits for the broker."""

import json
import logging
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from time import monotonic

import redis
from redis.client import Pipeline

from seams.broker import connection, messages
from seams.records.notices import Channel, Notice
from seams.records.routes import PLAIN_JOBS, Route, queue_of
from seams.runtime import tls
from seams.runtime.supervision import supervised_thread

log = logging.getLogger(__name__)

MAX_PENDING = 50_000
QUEUE_LIFE = 3600
LINGER = 0.015
"""A notice that nobody is waiting for may wait this long for others, and so stays out of the way of the work."""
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
        self._wanted, self._urgent = threading.Event(), threading.Event()
        self._full: set[str] = set()
        self._full_until = 0.0
        """Until then, the queues of those routes count as having all the messages that they hold."""
        self._closing = False
        self._failing = False
        self._workers = 0
        """How many heard of a route the last time."""
        self._thread = supervised_thread("The publisher", self._run)

    def __call__(self, notices: Sequence[Notice]) -> None:
        self._pending.extend(notices)
        if not all(map(self._can_wait, notices)):
            self._urgent.set()
        self._wanted.set()

    def _can_wait(self, notice: Notice) -> bool:
        if notice.channel is Channel.ROUTE:
            return notice.key in self._full and monotonic() < self._full_until
        return notice.channel is Channel.SESSION or (notice.channel is Channel.RUN and bool(notice.data))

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
            self._urgent.wait(LINGER)
            self._wanted.clear()
            self._urgent.clear()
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
        pipeline, counted = self._client.pipeline(transaction=False), Counter(notices)
        pushed = {
            notice.key: _push(pipeline, notice, count)
            for notice, count in counted.items()
            if notice.channel is Channel.ROUTE
        }
        # Deltas first, and each of them: a message's last ones must not follow the notice that it is whole.
        deltas = [notice for notice in notices if notice.channel is Channel.DELTA]
        batches: defaultdict[str | None, list[tuple[str, str]]] = defaultdict(list)
        for notice in deltas + [notice for notice in counted if _is_published(notice)]:
            batches[self._channel(notice)].append((notice.key, notice.data))
        to_all, rationed = batches.pop(channel_name(Channel.ROUTE), []), batches.pop(None, [])
        for name, batch in batches.items():
            pipeline.publish(name or "", json.dumps(batch))
        for route, _ in rationed:
            pipeline.set(f"{queue_of(route)}:announced", 1, nx=True, px=QUIET_MS * self._workers)
        if to_all:
            pipeline.publish(channel_name(Channel.ROUTE), json.dumps(to_all))
        answers = pipeline.execute()
        if pushed:
            self._full = {route for route, at in pushed.items() if answers[at] >= messages.MAX_MESSAGES}
            self._full_until = monotonic() + LINGER
        if to_all:
            self._workers = answers[-1]
        elif ours := [entry for entry, won in zip(reversed(rationed), reversed(answers), strict=False) if won]:
            self._workers = self._client.publish(channel_name(Channel.ROUTE), json.dumps(ours))

    def _channel(self, notice: Notice) -> str | None:
        """None for a route that is announced only if it has not been for a while."""
        if notice.channel is Channel.ROUTE and self._workers > FEW_WORKERS:
            return volume_channel(volume) if (volume := Route.parse(notice.key).volume) else None
        return channel_name(notice.channel, notice.key)


def _is_published(notice: Notice) -> bool:
    """Beside the deltas. A nudge is only a message, and so is the notice of a route that every worker knows."""
    if notice.channel is Channel.ROUTE:
        return not notice.data and notice.key not in (PLAIN_JOBS, messages.FIRE)
    return notice.channel is not Channel.DELTA


def _push(pipeline: Pipeline, notice: Notice, count: int) -> int:
    """Returns which of the pipeline's answers is the length of the queue."""
    route, at = None if notice.data else notice.key, len(pipeline)
    task, queue = messages.destination(route) if route else (notice.data, notice.key)
    made = (messages.message(task, queue, route) for _ in range(min(count, messages.MAX_MESSAGES) if route else 1))
    pipeline.lpush(queue, *made)
    pipeline.ltrim(queue, 0, messages.MAX_MESSAGES - 1)
    if route != PLAIN_JOBS:
        pipeline.expire(queue, QUEUE_LIFE)
    return at
