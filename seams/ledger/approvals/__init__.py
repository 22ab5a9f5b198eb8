"""Approvals: asking a person, and their answer."""

from seams.ledger.approvals.queries import add, close, get, of_run, pending, withdraw
from seams.ledger.approvals.transitions import decide, find, request

__all__ = ["add", "close", "decide", "find", "get", "of_run", "pending", "request", "withdraw"]
