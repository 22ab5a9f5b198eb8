"""A process's surroundings: its home, settings, logs, tracing and fault points."""
