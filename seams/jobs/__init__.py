"""Background jobs, as agents start and follow them."""
