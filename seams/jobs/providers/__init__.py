"""Providers of the jobs seam."""
