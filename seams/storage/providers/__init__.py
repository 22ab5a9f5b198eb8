"""Providers of the storage seam."""
