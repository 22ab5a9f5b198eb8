"""Limits that hold across all workers."""

from seams.ledger.limits.queries import all_meters, every, starts_since
from seams.ledger.limits.transitions import (
    MAX_WOKEN,
    admit,
    call_next,
    charge,
    forget_idle,
    listing,
    narrowest,
    on_spending,
    pass_on,
    remove_limit,
    require,
    set_limit,
    spent,
    sweep_limits,
    vacate,
)

__all__ = [
    "MAX_WOKEN",
    "admit",
    "all_meters",
    "call_next",
    "charge",
    "every",
    "forget_idle",
    "listing",
    "narrowest",
    "on_spending",
    "pass_on",
    "remove_limit",
    "require",
    "set_limit",
    "spent",
    "starts_since",
    "sweep_limits",
    "vacate",
]
