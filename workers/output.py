"""Moving a job's output from its keeper's spool to the spill store and the ledger."""

import asyncio
from collections.abc import Callable

from seams.ledger.tables.spills import Growth, SpillRow
from seams.ledger.transitions import jobs
from seams.ledger.transitions.lifecycle import Claim
from seams.records.previews import new_spill_id
from seams.records.runs import Output, Result, Stream
from seams.secrets.definition import Secrets
from seams.shell.definition import Process
from seams.spill.capture import Capture
from seams.spill.definition import SpillStore

from .activity import Workplace

FIRST_FLUSH = 0.05
"""A job that ends sooner than this after its first output costs no commit but its last."""
FLUSH_EVERY = 0.15


class JobOutput:
    def __init__(
        self,
        place: Workplace,
        run_id: str,
        attempt: int,
        claim: Claim | None,
        stored: dict[str, SpillRow] | None = None,
    ) -> None:
        self._place, self._run_id, self._attempt, self._claim = place, run_id, attempt, claim
        self._stored = stored or {}
        self._captures: dict[Stream, Capture] = {}

    async def drain(self, process: Process) -> None:
        """Read to the end. A failing store is waited for while the process runs, since the spool keeps what comes."""
        ended: asyncio.Task[object] | None = None

        def still_running() -> bool:
            nonlocal ended
            ended = ended or asyncio.create_task(process.wait())
            return not ended.done()

        loop, flush_at, pause = asyncio.get_running_loop(), None, FIRST_FLUSH
        try:
            while True:
                try:
                    async with asyncio.timeout_at(flush_at):
                        if not (chunk := await process.read()):
                            return
                except TimeoutError:
                    pass
                else:
                    await self._capture(chunk.stream, still_running).write(chunk.data)
                    flush_at = flush_at or loop.time() + pause
                if flush_at and loop.time() >= flush_at:
                    for capture in self._captures.values():
                        await capture.flush()
                    flush_at, pause = None, FLUSH_EVERY
        finally:
            if ended:
                ended.cancel()

    async def close(self) -> tuple[Result, list[Growth]]:
        result, growths = Result(stdout=Output(), stderr=Output()), []
        for stream in {*self._captures, *map(Stream, self._stored)}:
            capture = self._capture(stream, bool)
            output, growth = await capture.close("Read it all with: seams spill {}")
            setattr(result, stream, output)
            growths += [growth] if growth else []
            if capture.failure:
                result.unsent = True
                result.error = f"{capture.failure} The worker keeps the output, and sends it once the store is back."
        return result, growths

    def _capture(self, stream: Stream, patient: Callable[[], bool]) -> Capture:
        if stream not in self._captures:
            root = self._place.root
            spill = self._stored.get(stream) or SpillRow(new_spill_id(), self._run_id, self._attempt, stream)
            self._captures[stream] = Capture(root[SpillStore], spill, root[Secrets].masked(), self._record, patient)
        return self._captures[stream]

    async def _record(self, growth: Growth) -> None:
        await self._place.ledger.insist(jobs.record_output, self._claim, growth)
