"""Deleting what has expired, or what a user removes, with its rows in every feature."""

from seams.ledger.retention.content import SWEEPS, find_unkept, remove_unkept
from seams.ledger.retention.removal import LEFT_BEHIND, forget_left_behind, remove_session
from seams.ledger.retention.rules import RULES, START, Position, Rule, expire, find_expired, orphaned_workspaces

__all__ = [
    "LEFT_BEHIND",
    "RULES",
    "START",
    "SWEEPS",
    "Position",
    "Rule",
    "expire",
    "find_expired",
    "find_unkept",
    "forget_left_behind",
    "orphaned_workspaces",
    "remove_session",
    "remove_unkept",
]
