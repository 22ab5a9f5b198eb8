"""Clearing the keeper of attempts that the ledger has finished with, and sending what output it still lacks."""

from contextlib import suppress

from seams.ledger.tables import spills
from seams.ledger.transitions import jobs
from seams.subprocess.definition import Process, ProcessError, Subprocess

from .activity import Workplace
from .output import JobOutput
from .scratch import remove_scratch


async def salvage(place: Workplace, handle: str) -> None:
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
    await remove_scratch(place.root, handle)


async def _send(place: Workplace, process: Process, run_id: str, attempt: int) -> bool:
    """False if the spill store still fails."""
    output = JobOutput(place, run_id, attempt, None, await place.ledger.consult(spills.of_attempt, run_id, attempt))
    with suppress(ProcessError):  # what is left of a deleted spool is all there will be
        await output.drain(process)
    result, growths = await output.close()
    await place.ledger.insist(jobs.attach_output, run_id, attempt, result, growths)
    return not result.unsent
