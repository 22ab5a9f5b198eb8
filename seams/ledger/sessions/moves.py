"""Moving a session's own folder to another volume, by way of its last snapshot.

A folder is bound to a volume. Once that has no worker to use, the scheduler binds it to `ADRIFT`, and a worker that
then claims one of its runs restores it and binds it to its own. The binding changes in no other way, so whatever copy
a volume has is replaced when the folder comes back to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Text, select, type_coerce, union

from seams.ledger import fleet, runs, snapshots
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, RunRow
from seams.ledger.runs.tables import grants
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.sessions import queries
from seams.ledger.sessions.tables import sessions
from seams.ledger.snapshots import BEGAN, EMPTY, ENDED, FolderRow, Sighting
from seams.records.events import UserSaid
from seams.records.routes import ADRIFT, Route
from seams.records.runs import State

_LOST = "The machine that held your folder is gone. You are in a new folder now, without what you had written there."


@dataclass(frozen=True)
class Entry:
    snapshot: str
    here: bool = True
    """If not, the worker must restore the snapshot, and then `arrive`."""
    behind: bool = False
    """The folder has changed since the snapshot."""


def _runs_in(tx: Tx, name: str, since: float) -> list[RunRow]:
    """Those that are open, or have ended since then."""
    users, run = select(sessions.c.id).where(sessions.c.workspace == name), runs_table.c
    recent = select(run.id).where(run.finished_at.is_(None) | (run.finished_at >= since))
    guests = select(grants.c.family).where(grants.c.subject == name)
    ways = run.session_id.in_(users), run.owner_id.in_(users), run.id.in_(guests)
    ids = sorted(tx(union(*map(recent.where, ways))).scalars())
    return [row for row in (runs.find(tx, id) for id in ids) if row and row.spec.get("workspace") == name]


def is_current(tx: Tx, folder: FolderRow | None) -> bool:
    """Whether its snapshot holds all that was logged. A worker of the first release records no changes."""
    if not folder or folder.unkept:
        return False
    return not any(
        run.epoch != run.memo.watched or run.memo.unwatched_at > folder.seen_at
        for run in _runs_in(tx, folder.name, folder.seen_at)
    )


def enter_folder(tx: Tx, held: Claim, volume: str, exists: bool) -> Entry | None:
    """Before a run first touches its folder, which `exists` on the volume or not. None if it is on another."""
    run = runs.fence(tx, held)
    name = run.spec["workspace"]
    folder, bound = snapshots.find_folder(tx, name, locked=True), fleet.volume_of(tx, name)
    if not folder and not bound:
        if (bound := fleet.bind(tx, name, volume)) == volume and not exists:
            snapshots.record(tx, None, Sighting(name, tx.now, EMPTY))
            folder = snapshots.find_folder(tx, name)
    elif folder and bound == ADRIFT and folder.left_volume == volume and exists:
        bound = _rebind(tx, name, volume)  # its worker is back before any other has had it
    if bound not in (None, ADRIFT, volume):
        return None
    last, current = folder.snapshot if folder else EMPTY, is_current(tx, folder)
    if bound != volume or not (exists or last == EMPTY):
        return Entry(last if current else EMPTY, here=False)
    if current and not snapshots.marked(tx, run.id, BEGAN):
        snapshots.mark(tx, run.id, BEGAN, last)
        snapshots.mark(tx, run.id, ENDED, last)
    return Entry(last, behind=not current)


def catch_up(tx: Tx, held: Claim, seen: Sighting) -> None:
    """The first snapshot of a run whose folder was `behind`."""
    run = runs.fence(tx, held)
    snapshots.record(tx, run.id, seen)
    if seen.snapshot and not snapshots.marked(tx, run.id, BEGAN):
        snapshots.mark(tx, run.id, BEGAN, seen.snapshot)


def _rebind(tx: Tx, name: str, volume: str) -> str:
    fleet.forget_workspace(tx, name)
    return fleet.bind(tx, name, volume)


def arrive(tx: Tx, held: Claim, volume: str, restored: Sighting, left_out: str) -> None:
    """The snapshot has been restored on the volume. That counts unless the folder has moved on meanwhile."""
    runs.fence(tx, held)
    name = restored.folder
    folder, bound = snapshots.find_folder(tx, name, locked=True), fleet.volume_of(tx, name)
    if bound and bound not in (ADRIFT, volume):
        return fleet.leave_folder(tx, volume, name, keep=False)
    if not folder or (bound == volume and folder.seen_at >= restored.at):
        return None
    if restored.snapshot != (folder.snapshot if (current := is_current(tx, folder)) else EMPTY):
        return None
    _rebind(tx, name, volume)
    if folder.left_volume and folder.left_volume != volume:
        fleet.leave_folder(tx, folder.left_volume, name, keep=False)
    snapshots.record(tx, None, Sighting(name, max(restored.at, folder.seen_at), restored.snapshot))
    snapshots.change_folder(tx, name, left_volume=None, moved=True)
    if not current:
        return _start_afresh(tx, name)
    if left_out:
        _tell(tx, name, f"Your folder has been restored on another machine. These were left behind: {left_out}.")
    return None


def _start_afresh(tx: Tx, name: str) -> None:
    for run in _runs_in(tx, name, tx.now):
        if run.memo.begun and (locked := runs.lock(tx, run.id)):
            runs.note(tx, locked, moved=True)
    _tell(tx, name, _LOST)


def _tell(tx: Tx, name: str, news: str) -> None:
    for id in tx(select(sessions.c.id).where(sessions.c.workspace == name, sessions.c.seq > 0)).scalars().all():
        queries.leave_message(tx, id, UserSaid(text=news, source="context"))


def move_in(tx: Tx, held: Claim) -> None:
    """The files that a turn began with have been laid out again, in its empty folder."""
    runs.note(tx, runs.fence(tx, held), moved=False)


def note_setup(tx: Tx, held: Claim, news: str | None) -> None:
    """The folder's `setup` has had its try after a move. If a job's or a subagent's failed, a turn tries again."""
    run = runs.fence(tx, held)
    if news and run.session_id:
        queries.leave_message(tx, run.session_id, UserSaid(text=news, source="context"))
    if not (news and run.owner_id):
        snapshots.change_folder(tx, run.spec["workspace"], moved=False)


def stranded_volumes(tx: Tx) -> dict[str, bool]:
    """Those that runs are queued for, and that no worker takes runs on. With each, whether that is for a drain."""
    wanted = {volume for route in runs.queued_routes(tx) if (volume := Route.parse(route).volume)}
    live = fleet.members(tx) if wanted else []
    mounted, serving = {each.volume for each in live}, {each.volume for each in live if not each.draining}
    return {volume: volume in mounted for volume in wanted - serving}


def folders_to_move(tx: Tx, volume: str, lost: bool) -> Sequence[str]:
    """Read first, so that those which must stay cost no write."""
    routes = [route for route in runs.queued_routes(tx) if Route.parse(route).affinity.volume == volume]
    run = runs_table.c
    own = type_coerce(run.spec, Text).like('%"workspace":"ses_%')
    rows = tx(select(run.spec, run.memo).where(runs.in_state(State.QUEUED), run.route.in_(routes), own)).all()
    wanted = {row.spec.get("workspace"): lost and row.memo.get("movable") for row in rows}
    names = sorted(filter(snapshots.is_own, wanted))
    return [name for name in names if wanted[name] or is_current(tx, snapshots.find_folder(tx, name))]


def cast_off(tx: Tx, name: str, volume: str, lost: bool) -> None:
    """Let a folder leave its volume, unless a run is at work in it or its snapshot is not current.

    A workflow's step that names no folder was promised only a scratch one. So if its volume is `lost`, it goes on
    even without a snapshot, in an empty folder, rather than hold its workflow up for good.
    """
    folder, open = snapshots.find_folder(tx, name, locked=True), _runs_in(tx, name, tx.now)
    if fleet.volume_of(tx, name) != volume or not all(each.draining for each in fleet.on_volume(tx, volume)):
        return
    if any(run.holder or (run.spec.get("volume") and not run.state.final) for run in open):
        return
    if is_current(tx, folder):
        _rebind(tx, name, ADRIFT)
        snapshots.change_folder(tx, name, left_volume=volume, delay=None)
    elif lost and any(run.memo.movable for run in open):
        fleet.forget_workspace(tx, name)
        fleet.leave_folder(tx, volume, name, keep=False)
        if not folder:
            _start_afresh(tx, name)
    else:
        return
    for run in filter(None, (runs.lock(tx, each.id) for each in open if each.route)):
        route = Route.parse(run.route or "").on(None).text
        if run.state is State.QUEUED:
            run.route = route
            runs.enqueue(tx, run)
        elif not run.state.final:
            runs.change(tx, run, route=route)
