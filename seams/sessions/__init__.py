"""Other sessions, as an agent reaches them: its subagents, and search."""
