"""Providers of the subprocess seam."""
