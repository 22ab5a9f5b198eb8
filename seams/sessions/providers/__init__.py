"""Providers of the sessions seam."""
