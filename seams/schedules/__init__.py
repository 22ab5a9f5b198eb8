"""Schedules, as agents make them."""
