"""Providers of the secrets seam."""
