"""Hundreds of workers in one process: `light_workers.py FIRST COUNT`, with the variables of a worker.

Each is the real `Worker`, with its own lanes, routes, volume, listener and connections to the ledger. What differs:
a job ends at once and starts no process, its lease is renewed and its queues are read by tasks in place of threads,
and all share one plugin tree and one publisher.
"""

import asyncio
import json
import random
import sys
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis
import uvloop
from seams.workers import placement, worker
from seams.workers.activity import Workplace
from seams.workers.allotments import Allotments
from seams.workers.jobs import JobActivity
from seams.workers.lease import LONGEST_BEAT

from seams import composition, role
from seams.broker import connection
from seams.errors import Unavailable
from seams.ledger import Ledger, fleet, jobs
from seams.records.ids import new_id
from seams.records.runs import Result
from seams.runtime import open_files
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.subprocess.definition import Subprocess
from seams.workspace.volume import Volume

TASKS: set[asyncio.Task[None]] = set()


class InstantJob(JobActivity):
    async def _attempt(self) -> jobs.Ending:
        return jobs.Ending(Result(exit_code=0))


class Idle:
    """In place of the threads."""

    def __init__(self, *_: Any) -> None:
        self.queues: frozenset[str] = frozenset()

    def consume(self, queues: frozenset[str]) -> None:
        self.queues = queues

    def start(self) -> None: ...
    def stop(self) -> None: ...


class OwnRoot:
    """The shared tree, with a volume of its own and no keeper."""

    def __init__(self, root: Any, volume: Volume) -> None:
        self._root, self._own = root, {Volume: volume, Subprocess: None}

    def get(self, kind: Any) -> Any:
        return self._own[kind] if kind in self._own else self._root.get(kind)

    __getitem__ = get

    def __getattr__(self, name: str) -> Any:
        return getattr(self._root, name)


async def renew(light: Any, ledger: Ledger) -> None:
    pause = random.uniform(0, LONGEST_BEAT)
    while True:
        await asyncio.sleep(pause)
        pause = LONGEST_BEAT / 4
        with suppress(Unavailable):
            await ledger.awrite(fleet.renew, light._me.id, ledger.lease)
            light._beat()
            pause = LONGEST_BEAT


async def consume(light: Any, url: str) -> None:
    async with connection.connect_async(url) as client:
        while True:
            if not (queues := light._consumers["job"].queues):
                await asyncio.sleep(1)
                continue
            with suppress(redis.RedisError):
                if found := await client.brpop(sorted(queues), 1):
                    [[route], *_] = json.loads(b64decode(json.loads(found[1])["body"]))
                    await light._lanes["job"].serve(route)


async def main(first: int, count: int) -> None:
    settings = Settings.load()
    rows, folder = composition.load(settings), Path(settings.home.create().path)
    worker.Consumer = worker.Lease = Idle
    worker.JobActivity = InstantJob
    with role.open_ledger(settings, 1) as (shared, publisher):
        host = Host(settings, "light", folder, {})
        async with composition.boot(host, rows, {Ledger: shared, Volume: Volume("shared", folder)}) as kernel:
            facts, stopping = placement.facts(kernel.root, rows, 16, 64, 32), role.stop_on_signal()
            for number in range(first, first + count):
                name = f"light-{number}"
                ledger = Ledger(settings.ledger, connections=2, announce=publisher)
                claimant = fleet.Claimant(new_id("wrk"), name, name, name)
                root = OwnRoot(kernel.root, Volume(name, folder / name))
                place = Workplace(root, ledger, claimant, Allotments(host.machine, folder / "allotments"))
                own = facts.model_copy(update={"volume": name, "drained": False})
                light = worker.Worker(place, publisher, own.model_copy)
                for work in (light.run(stopping), renew(light, ledger), consume(light, settings.broker)):
                    TASKS.add(asyncio.create_task(work))
                await asyncio.sleep(0.01)
            role.settle()
            await stopping.wait()


if __name__ == "__main__":
    open_files.raise_limit(65_536)
    uvloop.run(main(int(sys.argv[1]), int(sys.argv[2])))
