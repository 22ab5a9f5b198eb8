"""A call of a Python function: which one, in which code, and with what."""

from typing import Annotated, Any

from pydantic import StringConstraints

from seams.records.base import Line, Request

MAX_VALUE_BYTES = 64 * 2**20
"""Of a function's arguments together, of its result, and of the output that `result()` gives, as JSON."""
INLINE_VALUE_BYTES = 64 * 1024
"""A larger value goes to the spill store."""

ModuleName = Annotated[str, StringConstraints(pattern=r"^[^/\\\x00]+$", max_length=300)]


class FunctionCall(Request):
    code: Line
    """The upload that holds the code, in its folder `code`."""
    module: ModuleName
    name: Line
    arguments: dict[str, Any] = {}
    """By the names of the parameters."""
    arguments_locator: Line | None = None
    """Where they are instead, if they are large."""
    arguments_upload: Line | None = None
    """The upload that holds them there, which is kept for as long as they are needed."""

    @property
    def label(self) -> str:
        return f"{self.module.replace('.', '/')}.py:{self.name}"
