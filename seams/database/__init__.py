"""SQL databases that an agent can query."""
