"""The Celery side of a worker: one consumer for each of the tasks `seams.job`, `seams.turn` and `seams.schedule`.

Each has the solo pool, in a thread of its own, and keeps no record of unacknowledged messages. So there is no
prefetch, no visibility timeout and no redelivery, none of which a message that only names a route has any use for.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

from celery import Celery
from kombu import Exchange, Queue
from kombu.transport import redis

from seams.broker import connection
from seams.broker.publisher import Publisher
from seams.runtime.logs import pass_over
from seams.runtime.supervision import Restarts, supervised_thread

log = logging.getLogger(__name__)


class _Channel(redis.Channel):  # type: ignore[misc]
    def _brpop_read(self, **options: Any) -> Any:
        """kombu lets a message that it cannot open end the consumer."""
        try:
            return super()._brpop_read(**options)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            pass_over(log, "a message in a queue", error)
            return True


class _App(Celery):  # type: ignore[misc]
    def connection_for_read(self, *args: Any, **kwargs: Any) -> Any:
        opened = super().connection_for_read(*args, **kwargs)
        opened.transport.Channel = _Channel
        return opened


def _app(url: str) -> Celery:
    url = connection.celery_url(url)
    app = _App("seams", fixups=[])  # it becomes the current app of this thread, where Celery looks its tasks up
    app.conf.update(
        broker_read_url=url,  # unlike broker_url, the variable CELERY_BROKER_URL must not override it
        broker_write_url=url,
        broker_transport_options={
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": connection.TIMEOUT * 2,
            "socket_connect_timeout": connection.TIMEOUT,
            "health_check_interval": 5,
        },
        # Celery's own retries back off to half a minute. It gives up at once instead, and is started again.
        broker_connection_retry=False,
        broker_connection_retry_on_startup=False,
        accept_content=["json"],
        task_ignore_result=True,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
        worker_prefetch_multiplier=4,
    )
    return app


class Consumer:
    def __init__(
        self, url: str, task: str, worker_id: str, body: Callable[[str | None], None], publisher: Publisher
    ) -> None:
        self._url, self._task, self._body, self._publisher = url, task, body, publisher
        self._own_queue = f"{task}.{worker_id}"
        self._wanted = self._followed = frozenset[str]()

    def start(self) -> None:
        supervised_thread(f"The consumer of {self._task}", self._run)

    def consume(self, queues: frozenset[str]) -> None:
        """Only its own thread may change what a consumer reads, so a message on its own queue calls it over.

        That message may be lost like any other, so it is sent each time until it has had its effect.
        """
        self._wanted = queues
        if queues != self._followed:
            self._publisher.nudge(self._task, self._own_queue)

    def _run(self) -> None:
        restarts = Restarts()
        while True:
            if trouble := connection.trouble(self._url):
                log.warning(
                    "The consumer of %s has lost the broker, and goes on when that is back. %s", self._task, trouble
                )
                while connection.trouble(self._url):
                    time.sleep(0.25)
                restarts = Restarts()
            self._work()
            # Where the broker seems well, whatever stopped it may do so again at once.
            if not connection.trouble(self._url):
                log.warning("The consumer of %s was cut off or refused by the broker, and starts again", self._task)
                time.sleep(restarts.pause())

    def _work(self) -> None:
        self._followed = self._wanted
        reading = {self._own_queue, *self._followed}

        def follow_wanted(_: Any = None) -> None:
            self._followed = self._wanted
            wanted = {self._own_queue, *self._followed}
            for name in wanted - reading:
                app.amqp.queues.add(_queue(name))
                worker.consumer.add_task_queue(name)
            for name in reading - wanted:
                worker.consumer.cancel_task_queue(name)
                del app.amqp.queues[name]
            reading.symmetric_difference_update(reading ^ wanted)

        def task(route: object = None, *_: object, **__: object) -> None:
            """A newer release may pass more."""
            self._body(route if isinstance(route, str) else None)
            follow_wanted()

        with _app(self._url) as app:
            app.conf.task_queues = [_queue(name) for name in reading]
            app.conf.task_default_queue = self._own_queue
            app.task(name=self._task, shared=False, lazy=False)(task)
            quiet = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
            worker = app.WorkController(pool_cls="solo", concurrency=1, use_eventloop=False, **quiet)
            worker.start()


def _queue(name: str) -> Queue:
    # Messages go straight to a queue's list, so there is no binding to declare, or to leave behind.
    return Queue(name, Exchange(""), routing_key=name, no_declare=True)
