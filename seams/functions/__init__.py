"""Tasks and workflows as Python functions: all that runs in the user's own process. It needs only pydantic."""
