"""Providers of the database seam."""
