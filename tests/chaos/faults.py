"""The faults. Each lasts for a while and then mends what it broke."""

import random
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

LEASE = 2
SHORT_GRACE = 6
PAST_THE_GRACE = (7.5, 10)
"""In leases. A job is lost after the lease, the short grace and 5 s more."""


def _kill(target, seconds):
    target.kill()
    time.sleep(seconds)
    target.start()


def _stop(target, seconds):
    """SIGTERM for a role, and a crash for a server."""
    target.stop()
    time.sleep(seconds)
    target.start()


def _pause(target, seconds):
    target.pause()
    time.sleep(seconds)
    target.resume()


def _flush(redis, seconds):
    for _ in range(5):
        redis.flush()
        time.sleep(seconds / 5)


def _lose_commits(proxy, seconds):
    proxy.loses = lambda sent: random.random() < 0.3
    time.sleep(seconds)
    proxy.loses = lambda sent: False


def _drop(machine, seconds, **which):
    with machine.dropping(**which):
        time.sleep(seconds)


def _drop_some(machine, seconds):
    _drop(machine, seconds, percent=random.randint(5, 40))


def _set_clock(clock, seconds):
    """It stays wrong. S3 refuses a signature that is 15 minutes off."""
    clock.set(random.choice([-1, 1]) * random.randint(120, 600))


def _lock(file, seconds):
    with closing(sqlite3.connect(file, timeout=120)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        time.sleep(seconds)


# Its share, what it does, to which of the stage's parts, and for how many leases at least and at most.
_OF_ROLES = {
    "kill a worker": (4, _kill, "workers", 0, 2),
    "pause a worker": (4, _pause, "workers", 1, 2.5),
    "terminate a worker": (2, _stop, "workers", 0, 1),
    "kill a scheduler": (1, _kill, "schedulers", 0, 2),
    "pause a scheduler": (1, _pause, "schedulers", 0.5, 2),
    "kill an API": (1, _kill, "apis", 0, 1),
    "pause an API": (1, _pause, "apis", 0.5, 2),
    "restart Redis": (2, _stop, "redis", 0, 1.5),
    "pause Redis": (1, _pause, "redis", 1, 3),
    "flush Redis": (1, _flush, "redis", 0.5, 1),
}
OF_PROCESSES = _OF_ROLES | {
    "restart PostgreSQL": (2, _stop, "postgres", 0, 1.5),
    "pause PostgreSQL": (1, _pause, "postgres", 0.5, 2),
    "lose answers to commits": (2, _lose_commits, "proxy", 0.5, 1.5),
}
_OF_WORKERS_PAST_THE_GRACE = {
    "kill a worker, past the grace": (0.5, _kill, "workers", *PAST_THE_GRACE),
    "pause a worker, past the grace": (0.5, _pause, "workers", *PAST_THE_GRACE),
}
_OF_NETWORKS = {
    "split a machine off": (4, _drop, "machines", 0.5, 3),
    "split a machine off, so that it only hears": (2, partial(_drop, received=False), "machines", 0.5, 3),
    "split a machine off, so that it is only heard": (2, partial(_drop, sent=False), "machines", 0.5, 3),
    "split a machine from PostgreSQL": (1, partial(_drop, server="PostgreSQL"), "machines", 1, 4),
    "split a machine from Redis": (1, partial(_drop, server="Redis"), "machines", 1, 6),
    "split a worker from S3": (1, partial(_drop, server="S3"), "worker_machines", 1, 6),
    "split a worker off, past the grace": (0.5, _drop, "worker_machines", *PAST_THE_GRACE),
    "split a worker off one way, past the grace": (0.5, partial(_drop, sent=False), "worker_machines", *PAST_THE_GRACE),
    "drop some of a machine's packets": (4, _drop_some, "machines", 1, 4),
    "set a clock minutes off": (4, _set_clock, "clocks", 0, 0),
    "pause S3": (1, _pause, "s3", 0.5, 5),
    "restart S3": (0.2, _stop, "s3", 0, 1),
    "stop PostgreSQL, past the grace": (0.2, _stop, "postgres", *PAST_THE_GRACE),
}
OF_MACHINES = OF_PROCESSES | _OF_WORKERS_PAST_THE_GRACE | _OF_NETWORKS
OF_SQLITE = _OF_ROLES | _OF_WORKERS_PAST_THE_GRACE | {"hold SQLite's lock": (2, _lock, "file", 0.5, 4)}


def plan(seed, count, kinds=OF_PROCESSES):
    """Names of faults. Every kind comes once before any is drawn by its share."""
    chance = random.Random(f"faults {seed}")
    shares = [share for share, *_ in kinds.values()]
    return (chance.sample(list(kinds), len(kinds)) + chance.choices(list(kinds), shares, k=count))[:count]


class Injector:
    """Faults overlap, but one part suffers one at a time."""

    def __init__(self, stage, seed, pool):
        self._stage, self._pool, self._chance = stage, pool, random.Random(f"targets {seed}")
        self._suffering = {}

    def inject(self, name):
        _, act, part, shortest, longest = self._stage.faults[name]
        target = getattr(self._stage, part)
        target = self._chance.choice(target) if isinstance(target, list) else target
        seconds = LEASE * self._chance.uniform(shortest, longest)
        self._suffering[target] = self._pool.submit(
            self._suffer, self._suffering.get(target), name, act, target, seconds
        )

    def _suffer(self, earlier, name, act, target, seconds):
        if earlier:
            earlier.result()
        began, whom = datetime.now(UTC), getattr(target, "name", "")
        act(target, seconds)
        with (self._stage.folder / "faults").open("a") as log:
            log.write(f"{began:%T.%f} {datetime.now(UTC):%T.%f} {name} {whom}\n")

    def await_mended(self):
        for fault in self._suffering.values():
            fault.result()
