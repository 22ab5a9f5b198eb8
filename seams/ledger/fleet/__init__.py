"""Workers and their leases, schedulers, and the volumes of workspaces."""

from seams.ledger.fleet.leases import Claimant, drain, expire, join, renew
from seams.ledger.fleet.schedulers import count_schedulers, remove_scheduler, renew_scheduler
from seams.ledger.fleet.workers import (
    any_expired,
    declined,
    is_draining,
    live_rows,
    lost_volume,
    on_volume,
    remove_holder,
    served,
    set_declines,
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
    "any_expired",
    "bind",
    "count_schedulers",
    "declined",
    "drain",
    "expire",
    "forget_old_folder",
    "forget_workspace",
    "is_draining",
    "join",
    "leave_folder",
    "live_rows",
    "lost_volume",
    "note_use",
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
