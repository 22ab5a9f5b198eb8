"""Providers of the shell seam."""
