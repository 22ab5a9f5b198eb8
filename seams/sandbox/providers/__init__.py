"""Providers of the sandbox seam, and the shells that confine their commands with it."""
