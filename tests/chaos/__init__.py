"""A fleet under seeded faults, judged by the marks that its commands leave. `bin/chaos` runs it at length."""
