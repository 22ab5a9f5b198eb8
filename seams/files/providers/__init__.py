"""Providers of the files seam."""
