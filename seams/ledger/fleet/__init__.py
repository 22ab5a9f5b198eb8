"""Workers and their leases, schedulers, and the volumes of workspaces."""

from seams.ledger.fleet.declines import objections, served, set_declines
from seams.ledger.fleet.leases import Claimant, drain, expire, join, renew
from seams.ledger.fleet.schedulers import count_schedulers, remove_scheduler, renew_scheduler
from seams.ledger.fleet.workers import (
    Member,
    all_take_snapshots,
    any_expired,
    facts_of,
    live_rows,
    lost_volume,
    members,
    on_volume,
    remove_holder,
    set_facts,
)
from seams.ledger.fleet.workspaces import (
    bind,
    forget_old_folder,
    forget_workspace,
    leave_folder,
    note_use,
    old_folders_on,
    volume_of,
)

__all__ = [
    "Claimant",
    "Member",
    "all_take_snapshots",
    "any_expired",
    "bind",
    "count_schedulers",
    "drain",
    "expire",
    "facts_of",
    "forget_old_folder",
    "forget_workspace",
    "join",
    "leave_folder",
    "live_rows",
    "lost_volume",
    "members",
    "note_use",
    "objections",
    "old_folders_on",
    "on_volume",
    "remove_holder",
    "remove_scheduler",
    "renew",
    "renew_scheduler",
    "served",
    "set_declines",
    "set_facts",
    "volume_of",
]
