"""A plugin with one tool, which does nothing."""

from seams import tool


@tool
async def instant() -> str:
    """Return at once."""
    return "done"
