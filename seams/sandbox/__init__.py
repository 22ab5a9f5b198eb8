"""Confining what a command can reach."""
