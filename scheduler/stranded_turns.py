"""Watching for workflows' turns whose volume has had no worker for the grace."""

import asyncio

from seams.ledger import Ledger, workflows

from .heartbeat import Heartbeat


async def move_stranded(ledger: Ledger, heartbeat: Heartbeat) -> None:
    since: dict[str, float] = {}
    while True:
        await asyncio.sleep(min(5, ledger.grace / 4))
        async with heartbeat.guarding("Moving stranded turns"):
            since = {route: since.get(route, ledger.now()) for route in await ledger.aread(workflows.stranded_routes)}
            for route, first_seen in since.items():
                if ledger.now() - first_seen > ledger.grace and heartbeat.longer_than(ledger.grace):
                    await ledger.awrite(workflows.move_stranded, route)
