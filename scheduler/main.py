"""`seams scheduler`. Any number may run, with no leader, because all that they do is a transition of the ledger."""

import asyncio

import uvloop

from seams import role
from seams.broker.listener import Listener
from seams.broker.publisher import channel_name
from seams.records.notices import Channel
from seams.settings import Settings

from .clock import Clock
from .contact import Contact
from .moving import move_stranded
from .retention import retain
from .sampling import sample
from .sweeps import Sweeper
from .webhooks import Courier


def serve(settings: Settings) -> None:
    with role.observed(settings, "scheduler"):
        uvloop.run(_schedule(settings))


async def _schedule(settings: Settings) -> None:
    stopping = role.stop_on_signal()
    with role.open_ledger(settings, connections=6) as (ledger, _):
        if not await role.migrate(ledger, stopping):
            return
        listener, contact = (
            Listener(settings.broker, *map(channel_name, (Channel.CLOCK, Channel.OUTBOX))),
            Contact(ledger),
        )
        sweeper = Sweeper(ledger, contact, settings.home)
        async with asyncio.TaskGroup() as group:
            duties = (contact.keep(), Clock(ledger, listener, contact).run(), sweeper.run(), sweeper.evict())
            chores = (
                Courier(ledger, listener, contact, settings).run(),
                move_stranded(ledger, contact),
                sample(ledger, contact),
                retain(ledger, contact, settings),
            )
            tasks = [group.create_task(duty) for duty in (listener.run(), *duties, *chores)]
            await stopping.wait()
            for task in tasks:
                task.cancel()
