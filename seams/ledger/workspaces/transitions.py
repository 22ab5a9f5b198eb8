"""Removing a workspace, and freeing one from a volume that is lost."""

from sqlalchemy import Text, select, type_coerce

from seams.errors import Conflict, NotFound
from seams.ledger import fleet, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import runs as runs_table
from seams.records.notices import Channel
from seams.records.routes import Route
from seams.records.runs import MOVES, State


def remove(tx: Tx, name: str) -> None:
    """A worker on its volume deletes the folder."""
    volume = _volume(tx, name)
    if name.startswith("ses_"):
        raise Conflict(f"{name} is a session's own folder. `seams session rm {name}` removes both.")
    if busy := _open_runs(tx, name):
        raise Conflict(f"Runs still use the workspace {name}. Wait for them, or: seams cancel {' '.join(busy[:20])}")
    fleet.forget_workspace(tx, name)
    fleet.leave_folder(tx, volume, name, keep=False)
    for worker in fleet.on_volume(tx, volume):
        tx.tell(Channel.WORKER, worker.id)


def release(tx: Tx, name: str) -> None:
    """Its next run binds it afresh. Should the volume come back, the old folder is set aside there."""
    volume = _volume(tx, name)
    if live := [worker.name for worker in fleet.on_volume(tx, volume)]:
        raise Conflict(
            f"The volume {volume} is not lost: {', '.join(live):.200} has it. "
            f"Stop that first, or delete the files with `seams workspace rm {name}`."
        )
    waiting = [run for id in _open_runs(tx, name) if (run := runs.lock(tx, id)) and not run.state.final]
    fleet.forget_workspace(tx, name)
    fleet.leave_folder(tx, volume, name, keep=True)
    for run in waiting:
        runs.change(tx, run, route=Route.parse(run.route or "").on(run.spec.get("volume")).text)
        if run.state is State.QUEUED:
            runs.enqueue(tx, run)


def _volume(tx: Tx, name: str) -> str:
    if volume := fleet.volume_of(tx, name):
        return volume
    raise NotFound(f"There is no workspace {name!r:.110}. `seams workspace ls` lists them.")


def _open_runs(tx: Tx, name: str) -> list[str]:
    names_it = type_coerce(runs_table.c.spec, Text).contains(f'"workspace":"{name}"', autoescape=True)
    query = select(*runs_table.c["id", "spec"]).where(runs_table.c.route.is_not(None), names_it)
    rows = [row for state in MOVES for row in tx(query.where(runs.in_state(state)))]
    return sorted({row.id for row in rows if row.spec.get("workspace") == name})
