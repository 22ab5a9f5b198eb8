"""Providers of the sandbox seam."""
