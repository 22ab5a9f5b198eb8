"""Moving a job's output from its keeper's spool to the spill store and the ledger."""

import asyncio
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import psutil

from seams.domain import unsent_output
from seams.domain.items import MAX_LIST_BYTES
from seams.domain.previews import new_spill_id
from seams.errors import Unavailable
from seams.ledger import artifacts
from seams.ledger.artifacts import Growth, SpillRow
from seams.ledger.runs import Claim
from seams.records.runs import Output, Result, Stream
from seams.secrets.definition import Secrets
from seams.secrets.providers.local import SHORTEST_MASKED
from seams.shell.definition import Process
from seams.spill.capture import Capture
from seams.spill.definition import Spill, SpillStore
from seams.spill.reader import Reader

from .activity import Workplace

FIRST_FLUSH = 0.05
"""A job that ends sooner than this after its first output costs no commit but its last."""
FLUSH_EVERY = 0.15


def secrets_given(run_id: str, names: Collection[str]) -> set[bytes]:
    """The values that a job's live processes on this host hold under these names, which may since have been changed."""
    values = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (environ := process.environ()).get("SEAMS_RUN_ID") == run_id:
                values |= {os.fsencode(environ.get(name, "")) for name in names}
    return {value for value in values if len(value) >= SHORTEST_MASKED}


class JobOutput:
    def __init__(
        self,
        place: Workplace,
        process: Process,
        run_id: str,
        attempt: int,
        claim: Claim | None,
        stored: dict[str, SpillRow] | None = None,
        cancelled: Callable[[], bool] = bool,
        former_secrets: Collection[bytes] = (),
    ) -> None:
        self._former_secrets = former_secrets
        self._place, self._run_id, self._attempt, self._claim = place, run_id, attempt, claim
        self._process, self._stored, self._cancelled = process, stored or {}, cancelled
        self._captures: dict[Stream, Capture] = {}

    async def drain(self) -> None:
        """Read to the end. A failing store is waited for while the process runs, since the spool keeps what comes."""
        process = self._process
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
                result.error = unsent_output.remark(str(capture.failure))
        return result, growths

    async def listed(self, result: Result, growths: Sequence[Growth]) -> str | None:
        """After `close`, all of a long stdout that a fan-out reads. If the store fails, the result becomes `unsent`."""
        if not (stdout := result.stdout) or not stdout.locator or stdout.bytes > MAX_LIST_BYTES or result.unsent:
            return None
        for growth in growths:
            await self._record(growth)
        try:
            spill = await self._place.root[Spill].open(stdout.locator)
            return b"".join([piece async for piece in spill.read()]).decode(errors="replace")
        except Unavailable as error:
            result.unsent, result.error = True, unsent_output.remark(str(error))
            return None

    def _capture(self, stream: Stream, patient: Callable[[], bool]) -> Capture:
        if stream not in self._captures:
            root, masked = self._place.root, self._process.masked
            spill = self._stored.get(stream) or SpillRow(new_spill_id(), self._run_id, self._attempt, stream)
            secrets = () if masked else [*root[Secrets].masked(), *self._former_secrets]
            stored = Reader(self._place.ledger, root[SpillStore], spill).read if spill.size and not masked else None
            self._captures[stream] = Capture(
                root[SpillStore], spill, secrets, self._record, patient, self._cancelled, stored
            )
        return self._captures[stream]

    async def _record(self, growth: Growth) -> None:
        await self._place.ledger.insist(artifacts.record_output, self._claim, growth)
