"""Deleting what has expired, or what a user removes, with its rows in every feature."""

from seams.ledger.retention.removal import remove_session
from seams.ledger.retention.rules import RULES, START, Rule, expire, find_expired, orphaned_workspaces

__all__ = ["RULES", "START", "Rule", "expire", "find_expired", "orphaned_workspaces", "remove_session"]
