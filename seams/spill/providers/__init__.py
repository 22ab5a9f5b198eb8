"""Stores for spilled output."""
