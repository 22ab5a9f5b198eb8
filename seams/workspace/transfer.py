"""A run's `save` and `fetch`: files cross machines as snapshots."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from seams.domain.previews import new_spill_id
from seams.errors import Conflict, SeamsError, TooLarge
from seams.files.globs import expand
from seams.kernel import Context
from seams.ledger import Ledger, artifacts, patiently
from seams.ledger.artifacts import Growth, SpillRow
from seams.ledger.runs import Claim, RunRow
from seams.ledger.snapshots import EMPTY
from seams.records.files import OWN_FOLDER
from seams.runtime.host import Host
from seams.runtime.job_user import acting_as
from seams.shell.definition import Shell, World
from seams.spill.capture import Capture
from seams.spill.deadline import unless_stopped
from seams.spill.definition import SpillStore
from seams.tools.definition import Folders
from seams.workspace.folders import Folder, Listing, Names
from seams.workspace.kept_files import entry_for, extents_of, snapshot_of
from seams.workspace.manifest import Item
from seams.workspace.snapshots import Snapshots

T = TypeVar("T")

PATIENCE = 10
"""For how many graces a store that fails is tried again."""


def check_reach(shell: Shell) -> None:
    if shell.facts.world is World.REMOTE:
        raise SeamsError(f"save and fetch cannot reach the disk of {shell.facts.name}. Copy the files in the command.")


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
        self._folder = Folder(folders.root, *folders.cwd.relative_to(folders.root).parts)
        self._snapshots, self._synced = Snapshots(self._ledger, self._store, self._patiently), synced
        self._moved_at = time.monotonic()
        self._user, self._top = root[Host].job_user, folders.root
        # The worker moves the files with its own rights, so only in folders that it has made.
        if self._user and not run.spec.get("workspace") and os.path.isabs(run.spec.get("cwd") or ""):
            raise SeamsError("On a worker with a job user, save and fetch need a workspace, or no cwd of your own.")

    def _patient(self) -> bool:
        return not self._stopped() and time.monotonic() - self._moved_at < PATIENCE * self._ledger.grace

    async def _patiently(self, call: Callable[[], Awaitable[T]]) -> T:
        if self._stopped():
            raise SeamsError("The run was stopped first.")
        result = await patiently(lambda: unless_stopped(call(), self._stopped, self._store.url), self._patient)
        self._moved_at = time.monotonic()
        return result

    async def fetch(self) -> None:
        """In the order of `fetch`, so that a later run's file replaces an earlier one's."""
        for source in self._run.options.fetch:
            for run_id in await self._ledger.consult(artifacts.keepers, source):
                kept = await snapshot_of(self._ledger, self._store, run_id, self._patiently)
                if kept != EMPTY:
                    await self._snapshots.restore(kept, self._folder, synced=self._synced)
        if self._user:
            await asyncio.to_thread(self._user.take, self._top)

    async def save(self) -> str | None:
        """Returns a remark for the run's owner, if there is one to make."""
        found, run = await asyncio.to_thread(self._chosen), self._run
        if (size := sum(entry.bytes for entry in found.entries)) > self._cap:
            raise TooLarge(f"They have {size:,} bytes, and SEAMS_OUTPUT_CAP is {self._cap.human_readable()}.")
        self._moved_at = time.monotonic()
        snapshot = await self._snapshots.take_some(self._folder, run.id, [entry.path for entry in found.entries])
        items = [item async for item in self._snapshots.items(snapshot)]
        if missing := {entry.path for entry in found.entries} - {item.path for item in items}:
            raise Conflict(f"{min(missing)!r:.300} cannot be read, or was deleted meanwhile.")
        spill, extents = SpillRow(new_spill_id(), run.id, run.attempt, None), extents_of(items)
        if not await self._ledger.consult(artifacts.all_read_snapshots):
            extents = []
            await self._copy_for_first_release(spill, items)
        entries = list(map(entry_for, items))
        await self._ledger.insist(artifacts.keep_files, Claim.of(run), spill, entries, snapshot, extents)
        return found.remark or (None if found.entries else "No file matched `save`.")

    def _chosen(self) -> Listing:
        choice = _Choice(self._run.options.save)
        with acting_as(self._user):  # a listing goes by path, and the job may have made its `cwd` a link
            return self._folder.listing(choice.wants, choice.may_hold_some)

    async def _copy_for_first_release(self, spill: SpillRow, items: Sequence[Item]) -> None:
        async def record(growth: Growth) -> None:
            await self._ledger.insist(artifacts.record_output, Claim.of(self._run), growth)

        capture = Capture(self._store, spill, (), record, self._patient, self._stopped)
        async for _, data in self._snapshots.read_all(items):
            await capture.write(data)
        await capture.flush()
        if capture.failure:
            raise capture.failure
