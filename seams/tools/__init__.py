"""Tools that a model calls."""
