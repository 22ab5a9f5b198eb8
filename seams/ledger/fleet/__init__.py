"""Workers and their leases, schedulers, and the volumes of workspaces."""

from seams.ledger.fleet.leases import Claimant, drain, expire, join, renew
from seams.ledger.fleet.schedulers import count_schedulers, remove_scheduler, renew_scheduler
from seams.ledger.fleet.workers import (
    any_expired,
    declined,
    is_draining,
    live_rows,
    remove_holder,
    served,
    set_declines,
    set_facts,
)
from seams.ledger.fleet.workspaces import bind, forget_workspace, volume_of

__all__ = [
    "Claimant",
    "any_expired",
    "bind",
    "count_schedulers",
    "declined",
    "drain",
    "expire",
    "forget_workspace",
    "is_draining",
    "join",
    "live_rows",
    "remove_holder",
    "remove_scheduler",
    "renew",
    "renew_scheduler",
    "served",
    "set_declines",
    "set_facts",
    "volume_of",
]
