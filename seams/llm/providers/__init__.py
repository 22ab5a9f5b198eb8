"""Adapters for the protocols that models speak."""
