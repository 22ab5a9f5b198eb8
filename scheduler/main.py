"""`seams scheduler`. Any number may run, with no leader, because all that they do is a transition of the ledger."""

import asyncio
from collections.abc import Awaitable, Callable

import uvloop

from seams import role
from seams.broker.listener import Listener
from seams.broker.publisher import channel_name
from seams.records.notices import Channel
from seams.runtime.settings import Settings
from seams.runtime.supervision import end_all, supervised

from .clock import Clock
from .heartbeat import Heartbeat
from .moves import move_folders
from .retention import retain
from .samples import sample
from .search_index import complete_index
from .sweeps import Sweeper
from .webhooks import WebhookSender


def serve(settings: Settings) -> None:
    with role.observed(settings, "scheduler"):
        uvloop.run(_schedule(settings))


async def _schedule(settings: Settings) -> None:
    stopping = role.stop_on_signal()
    with role.open_ledger(settings, connections=6) as (ledger, _):
        if not await role.migrate(ledger, stopping):
            return
        listener, heartbeat = (
            Listener(settings.broker, *map(channel_name, (Channel.CLOCK, Channel.OUTBOX))),
            Heartbeat(ledger),
        )
        sweeper = Sweeper(ledger, heartbeat, settings.home)
        duties: dict[str, Callable[[], Awaitable[None]]] = {
            "The listener": listener.run,
            "Reporting in": heartbeat.keep,
            "The clock": lambda: Clock(ledger, listener, heartbeat).run(),
            "The sweep": sweeper.run,
            "Looking for stalled transactions": sweeper.evict,
            "Sending webhooks": lambda: WebhookSender(ledger, listener, heartbeat, settings).run(),
            "Moving folders": lambda: move_folders(ledger, heartbeat),
            "Counting runs": lambda: sample(ledger, heartbeat),
            "Completing the search index": lambda: complete_index(ledger, heartbeat),
            "Retention": lambda: retain(ledger, heartbeat, settings),
        }
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(supervised(*duty)) for duty in duties.items()]
            await stopping.wait()
            await end_all(*tasks)
        await heartbeat.leave()
