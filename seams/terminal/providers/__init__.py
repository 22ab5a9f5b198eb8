"""Providers of the terminal seam."""
