"""Clearing the keeper of attempts that the ledger has finished with, and sending what output it still lacks."""

from seams.ledger.tables import spills
from seams.ledger.transitions import jobs
from seams.subprocess.definition import Subprocess

from .activity import Workplace
from .output import JobOutput
from .scratch import remove_scratch


async def salvage(place: Workplace, handle: str) -> None:
    run_id, _, number = handle.rpartition(".")
    attempt = int(number)
    wanted = await place.ledger.aread(jobs.lacks_output, run_id, attempt)
    if wanted is None or not (process := await place.root[Subprocess].attach(handle)):
        return
    await process.kill()
    if wanted:
        output = JobOutput(place, run_id, attempt, None, await place.ledger.aread(spills.of_attempt, run_id, attempt))
        await output.drain(process)
        result, growths = await output.close()
        await place.ledger.insist(jobs.attach_output, run_id, attempt, result, growths)
        if result.unsent:
            await process.release()
            return
    await process.discard()
    await remove_scratch(place.root, handle)
