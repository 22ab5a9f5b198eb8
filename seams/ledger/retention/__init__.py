"""Deleting what has expired, or what a user removes, with its rows in every feature."""

from seams.ledger.retention.removal import remove_session
from seams.ledger.retention.rules import RULES, START, Rule, expire, find_expired, orphaned_workspaces
from seams.ledger.retention.content import SWEEPS, find_unkept, remove_unkept

__all__ = ["SWEEPS", "find_unkept", "remove_unkept", "RULES", "START", "Rule", "expire", "find_expired", "orphaned_workspaces", "remove_session"]
