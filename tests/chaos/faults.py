"""The faults. Each lasts for a while and then mends what it broke."""

import random
import time

from chaos.stage import LEASE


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


# Its share, what it does, to which of the stage's parts, and for how many leases at least and at most.
FAULTS = {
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
    "restart PostgreSQL": (2, _stop, "postgres", 0, 1.5),
    "pause PostgreSQL": (1, _pause, "postgres", 0.5, 2),
    "lose answers to commits": (2, _lose_commits, "proxy", 0.5, 1.5),
}


def plan(seed, count):
    """Names of faults. Every kind comes once before any is drawn by its share."""
    chance = random.Random(f"faults {seed}")
    shares = [share for share, *_ in FAULTS.values()]
    return (chance.sample(list(FAULTS), len(FAULTS)) + chance.choices(list(FAULTS), shares, k=count))[:count]


class Injector:
    """Faults overlap, but one part suffers one at a time."""

    def __init__(self, stage, seed, pool):
        self._stage, self._pool, self._chance = stage, pool, random.Random(f"targets {seed}")
        self._suffering = {}

    def inject(self, name):
        _, act, part, shortest, longest = FAULTS[name]
        target = getattr(self._stage, part)
        target = self._chance.choice(target) if isinstance(target, list) else target
        if earlier := self._suffering.get(target):
            earlier.result()
        self._suffering[target] = self._pool.submit(act, target, LEASE * self._chance.uniform(shortest, longest))

    def await_mended(self):
        for fault in self._suffering.values():
            fault.result()
