"""The snapshots at which runs began and ended, for `start_from` and for diffs."""

from dataclasses import dataclass

from seams.errors import Conflict, InvalidInput
from seams.ledger import fleet, runs, snapshots
from seams.ledger.beginnings import folders
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, RunRow
from seams.ledger.snapshots import BEGAN, EMPTY, ENDED, Sighting


@dataclass(frozen=True)
class Source:
    """A folder as a run left it."""

    snapshot: str
    pristine: str
    """The folder before any command had run in it."""
    origin: str | None
    commit: str | None


def record_start(tx: Tx, held: Claim, seen: Sighting, origin: str | None, commit: str | None) -> None:
    """The folder is filled, and no command has run in it."""
    run = runs.fence(tx, held)
    runs.note(tx, run, origin=origin, commit=commit)
    if seen.folder != run.id:
        folders.change(tx, seen.folder, origin=origin, commit_id=commit)
        snapshots.record(tx, run.id, seen)
    if seen.snapshot:
        for holder in sorted({run.id, seen.folder}):
            snapshots.mark(tx, holder, BEGAN, seen.snapshot)


def record_end(tx: Tx, held: Claim, snapshot: str) -> None:
    """Of a job in a scratch folder."""
    snapshots.mark(tx, runs.fence(tx, held).id, ENDED, snapshot)


def _folder_at(tx: Tx, name: str, time: float) -> str:
    """A folder that no snapshot shows must not pass for its last one, or a diff would hide changes."""
    folder = snapshots.find_folder(tx, name)
    if (folder or not fleet.volume_of(tx, name)) and (snapshot := snapshots.folder_at(tx, name, time)):
        return snapshot
    why = folder.unkept if folder else "a worker of the first release had it"
    raise Conflict(f"The folder of {name} has no snapshot from that time: {why or 'it was too large'}.")


def _ending(tx: Tx, run: RunRow) -> str:
    ended = snapshots.marked(tx, run.id, ENDED)
    if folder := run.options.workspace:
        if run.epoch != run.memo.watched:
            raise Conflict(f"A worker of the first release had {run.id}, and took no snapshots.")
        then = _folder_at(tx, folder, run.finished_at or tx.now)
        return ended or then
    if not run.state.final:
        raise Conflict(f"{run.id} is still {run.state}. Its folder is kept when it ends.")
    if not ended:
        why = (run.result or {}).get("error") or f"It ended as {run.state}."
        raise Conflict(f"No snapshot shows how {run.id} left its folder. {why:.1000}")
    return ended


def left_by(tx: Tx, run_id: str) -> Source:
    run = runs.get(tx, runs.get(tx, run_id).maker_id)
    folder = run.options.workspace
    row = folders.find(tx, folder) if folder else None
    if not run.started_at or (row and not row.begun and row.options.keys() & {"repo", "start_from"}):
        raise Conflict(f"start_from: {run.id} ended as {run.state} before it had a folder.")
    if not runs.keeps_folder(run):
        raise Conflict(f"start_from: {runs.not_kept(run)}")
    origin, commit = (row.origin, row.commit_id) if row else (run.memo.origin, run.memo.commit)
    return Source(_ending(tx, run), snapshots.marked(tx, folder or run.id, BEGAN) or EMPTY, origin, commit)


def span_of_run(tx: Tx, given: str) -> tuple[str, str]:
    run = runs.get(tx, runs.get(tx, given).maker_id)
    if not runs.keeps_folder(run):
        raise InvalidInput(runs.not_kept(run))
    ended = _ending(tx, run)
    if began := snapshots.marked(tx, run.id, BEGAN):
        return began, ended
    if snapshots.marked(tx, run.id, ENDED):
        raise Conflict(f"No snapshot shows how {run.id} found its folder, which was too large.")
    return ended, ended  # a turn that never touched it


def span_of_folder(tx: Tx, folder: str) -> tuple[str, str]:
    """Of a session's own, from its beginning to now."""
    return snapshots.marked(tx, folder, BEGAN) or EMPTY, _folder_at(tx, folder, tx.now)
