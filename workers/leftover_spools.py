"""Clearing the keeper of attempts that the ledger has finished with, and sending what output it still lacks."""

import asyncio
import re
from collections.abc import Callable

from seams.ledger import artifacts, jobs, runs
from seams.subprocess.definition import Process, ProcessError, Subprocess

from .activity import Workplace
from .function_host import FunctionHost
from .jobs import handle_of
from .lanes import Lane
from .output import JobOutput
from .scratch import remove_scratch, scratch_handles


class LeftoverSpools:
    def __init__(self, place: Workplace, lane: Lane, functions: FunctionHost, cleared: Callable[[], None]) -> None:
        self._place, self._lane, self._functions, self._cleared = place, lane, functions, cleared
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def spools(self) -> list[str]:
        """The handles of the attempts that the keeper has, and that no slot looks after."""
        subprocess = self._place.root.get(Subprocess)
        return list(filter(self._is_left, await subprocess.handles())) if subprocess else []

    async def begin(self) -> None:
        root = self._place.root
        if root.get(Subprocess):
            if self._functions.handles():
                await self._functions.tidy_up()
            folders = [*scratch_handles(root), *self._functions.handles()]
            for handle in {*await self.spools(), *filter(self._is_left, folders)} - self._tasks.keys():
                task = self._tasks[handle] = root.spawn(self._salvage(handle))
                task.add_done_callback(lambda _, handle=handle: self._tasks.pop(handle))  # type: ignore[misc]

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _is_left(self, handle: str) -> bool:
        slot = self._lane.slots.get(handle.partition(".")[0])
        ours = slot and handle == handle_of(slot.activity.run.id, slot.activity.run.attempt)
        return bool(re.fullmatch(r"run_\w+\.\d+", handle)) and not ours

    async def _salvage(self, handle: str) -> None:
        place = self._place
        run_id, _, number = handle.rpartition(".")
        attempt = int(number)
        if (wanted := await place.ledger.consult(jobs.lacks_output, run_id, attempt)) is None:
            return
        if process := await place.root[Subprocess].attach(handle):
            await process.kill()
            if wanted and not await _send(place, process, run_id, attempt):
                await process.release()
                return
            await process.discard()
            self._cleared()
        self._functions.remove(self._functions.folder_of(handle))
        await remove_scratch(place.root, handle)


async def _send(place: Workplace, process: Process, run_id: str, attempt: int) -> bool:
    """False if the spill store still fails."""
    stored = await place.ledger.consult(artifacts.output_of_attempt, run_id, attempt)
    output = JobOutput(place, process, run_id, attempt, None, stored)
    cut = False
    try:
        await output.drain()
    except ProcessError:
        cut = True  # what is left of a deleted spool is all there will be
    result, growths = await output.close()
    result.cut, run = cut, await place.ledger.consult(runs.find, run_id)
    listed = await output.listed(result, growths) if run and run.memo.lists else None
    await place.ledger.insist(jobs.attach_output, run_id, attempt, result, growths, listed)
    return not result.unsent
