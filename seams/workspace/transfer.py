"""A run's `save` and `fetch`: files cross machines through the spill store, a piece at a time."""

import asyncio
import time
from collections.abc import Callable, Sequence

from seams.domain.previews import new_spill_id, spill_id_of
from seams.errors import Expired, SeamsError, TooLarge, Unavailable
from seams.files.globs import expand
from seams.kernel import Context
from seams.ledger import Ledger, artifacts
from seams.ledger.artifacts import Growth, SpillRow
from seams.ledger.runs import Claim, RunRow
from seams.records.files import MAX_FILES, OWN_FOLDER, Entry
from seams.runtime.host import Host
from seams.runtime.supervision import shielded
from seams.shell.definition import Shell, World
from seams.spill.capture import Capture
from seams.spill.deadline import unless_stopped
from seams.spill.definition import SpillStore
from seams.spill.reader import Reader
from seams.tools.definition import Folders
from seams.workspace.folders import Folder, Names, pieces

PATIENCE = 10
"""For how many graces a store that fails is tried again."""


def check_reach(shell: Shell) -> None:
    if shell.facts.world is World.REMOTE:
        raise SeamsError(f"save and fetch cannot reach the disk of {shell.facts.name}. Copy the files in the command.")


async def _to_its_end(feed: Callable[[bytes], None], piece: bytes) -> None:
    """A cancelled caller closes the file that the thread writes, so it must not go on before the thread has ended."""
    feeding = asyncio.ensure_future(asyncio.to_thread(feed, piece))
    try:
        await shielded(feeding)
    finally:
        await asyncio.wait([feeding])


class _Choice:
    """The last glob that matches a path, or a folder above it, decides. One that begins with `!` leaves out."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._rules = [(glob, each[0] != "!") for each in patterns for glob in expand(each.removeprefix("!"))]
        self._everything = any(each.strip("/") == "." for each in patterns)

    def _verdict(self, names: Names) -> bool | None:
        for glob, keeps in reversed(self._rules):
            if any(glob.matches(names[:depth]) for depth in range(len(names), 0, -1)):
                return keeps
        return self._everything or None

    def wants(self, names: Names) -> bool:
        return bool(self._verdict(names))

    def may_hold_some(self, folder: Names) -> bool:
        if folder == (OWN_FOLDER,):
            return False
        verdict = self._verdict(folder)
        return (
            any(keeps and glob.may_match_within(folder) for glob, keeps in self._rules) if verdict is None else verdict
        )


class Transfer:
    def __init__(
        self, root: Context, run: RunRow, folders: Folders, stopped: Callable[[], bool] = bool, *, synced: bool = True
    ) -> None:
        """Once `stopped` says so, it gives up."""
        self._run, self._stopped = run, stopped
        self._ledger, self._store, self._cap = root[Ledger], root[SpillStore], root[Host].settings.output_cap
        self._folder = Folder(folders.root, *folders.cwd.relative_to(folders.root).parts, synced=synced)
        self._moved_at = time.monotonic()

    def _patient(self) -> bool:
        return not self._stopped() and time.monotonic() - self._moved_at < PATIENCE * self._ledger.grace

    async def fetch(self) -> None:
        """In the order of `fetch`, so that a later run's file replaces an earlier one's."""
        for source in self._run.options.fetch:
            for run_id in await self._ledger.consult(artifacts.keepers, source):
                if self._stopped():
                    return
                kept = (await self._ledger.consult(artifacts.list_files, run_id, MAX_FILES, None)).items
                locator = next((each.locator for each in kept if each.locator and each.bytes), "")
                await self._lay_out([each.entry() for each in kept], locator.partition("-")[0])

    async def _lay_out(self, entries: list[Entry], locator: str) -> None:
        with self._folder.unpacking(entries) as feed:
            await _to_its_end(feed, b"")
            if not locator:
                return
            if not (spill := await self._ledger.consult(artifacts.find_spill, spill_id_of(locator))):
                raise Expired("The files to fetch have expired. SEAMS_RETENTION sets how long they are kept.")
            offset = 0
            while offset < spill.size:
                try:
                    unread = Reader(self._ledger, self._store, spill).read(offset)
                    while piece := await unless_stopped(anext(unread, b""), self._stopped, self._store.url):
                        if self._stopped():
                            raise SeamsError("It was stopped while its files were being laid out.")
                        await _to_its_end(feed, piece)
                        offset, self._moved_at = offset + len(piece), time.monotonic()
                except Unavailable:
                    if not self._patient():
                        raise
                    await asyncio.sleep(0.5)

    async def _record(self, growth: Growth) -> None:
        await self._ledger.insist(artifacts.record_output, Claim.of(self._run), growth)

    async def save(self) -> str | None:
        """Returns a remark for the run's owner, if there is one to make."""
        choice, run = _Choice(self._run.options.save), self._run
        found = await asyncio.to_thread(self._folder.listing, choice.wants, choice.may_hold_some)
        if (size := sum(entry.bytes for entry in found.entries)) > self._cap:
            raise TooLarge(f"They have {size:,} bytes, and SEAMS_OUTPUT_CAP is {self._cap.human_readable()}.")
        spill = SpillRow(new_spill_id(), run.id, run.attempt, None)
        capture = Capture(self._store, spill, (), self._record, self._patient, self._stopped)
        unsent = pieces(chunk for entry in found.entries for chunk in self._folder.read(entry.path, entry.bytes))
        self._moved_at = time.monotonic()
        while not capture.failure and (piece := await asyncio.to_thread(next, unsent, b"")):
            if self._stopped():
                raise SeamsError("The run was stopped first.")
            await capture.write(piece)
            await capture.flush()
            self._moved_at = time.monotonic()
        if capture.failure:
            raise capture.failure
        await self._ledger.insist(artifacts.keep_files, Claim.of(run), spill, found.entries)
        return found.remark or (None if found.entries else "No file matched `save`.")
