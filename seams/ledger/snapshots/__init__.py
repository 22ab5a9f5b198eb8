"""Snapshots: where their content lies, and who keeps them. `seams.workspace.snapshots` takes and reads them.

A snapshot is taken for a *series*, which is the id of a run or the name of a session's own folder. All the snapshots
of a series last for as long as that run or folder does, and for as long as a *mark* names one of them.

A mark gives a snapshot a role for a holder, which is a run, a session, a schedule or `workflow_as_holder(name)`. It
ends with its holder. To record where a run began or ended, in the transaction that says so:

    snapshots.mark(tx, run.id, snapshots.BEGAN, snapshot_id)
    snapshots.marked(tx, run.id, snapshots.ENDED)  # the id, or None

`EMPTY` is the snapshot of an empty folder, and is always there. A run in a session's own folder gets both marks from
`seams.workspace.own_folder`. For saved files and uploads, see `snapshot_of` in `seams.workspace.kept_files`.
"""

from seams.ledger.snapshots.folders import (
    FolderRow,
    Sighting,
    change_folder,
    copy_history,
    find_folder,
    folder_at,
    is_own,
    record,
    remark_on,
)
from seams.ledger.snapshots.marks import (
    BEGAN,
    EMPTY,
    ENDED,
    HOME,
    SnapshotRow,
    add,
    get,
    mark,
    marked,
)
from seams.ledger.snapshots.packs import Location, add_pack, locate, use_blobs

__all__ = [
    "BEGAN",
    "EMPTY",
    "ENDED",
    "HOME",
    "FolderRow",
    "Location",
    "Sighting",
    "SnapshotRow",
    "add",
    "add_pack",
    "change_folder",
    "copy_history",
    "find_folder",
    "folder_at",
    "get",
    "is_own",
    "locate",
    "mark",
    "marked",
    "record",
    "remark_on",
    "use_blobs",
]
