"""Ids, runs, events and wire types, and the pure decisions about them."""
