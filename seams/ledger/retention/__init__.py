"""Deleting what has expired, or what a user removes, with its rows in every feature."""

from seams.ledger.retention.content import SWEEPS, find_unkept, remove_unkept
from seams.ledger.retention.removal import remove_session
from seams.ledger.retention.rules import RULES, START, Rule, expire, find_expired, orphaned_workspaces

__all__ = [
    "RULES",
    "START",
    "SWEEPS",
    "Rule",
    "expire",
    "find_expired",
    "find_unkept",
    "orphaned_workspaces",
    "remove_session",
    "remove_unkept",
]
