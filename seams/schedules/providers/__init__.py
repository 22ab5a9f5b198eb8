"""Providers of the schedules seam."""
