"""Plugins' own small records."""

from seams.ledger.storage.queries import get, keys, put

__all__ = ["get", "keys", "put"]
