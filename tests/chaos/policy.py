"""A plugin that takes its time over each tool call, so that faults also fall between a model's call and its start."""

import asyncio

from seams.runtime.host import Host
from seams.tools.definition import BEFORE

inject = (Host,)


def apply(ctx, config):
    hold = ctx[Host].settings.home.path.parent / "hold"

    async def ponder(call, next):
        await asyncio.sleep(0.1)
        if hold.is_dir():
            (hold / f"{call.turn.run_id} {ctx[Host].name}").touch()
            while hold.is_dir():
                await asyncio.sleep(0.05)
        return await next(call)

    BEFORE.on(ctx, ponder)
