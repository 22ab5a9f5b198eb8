"""What differs between the harnesses: their names for our tools, and for those tools' arguments."""

from pathlib import Path
from typing import Any

from seams.tools.definition import ToolCall, ToolResult


class Dialect:
    """A tool that the harness does not have keeps its own name and arguments."""

    names: dict[str, tuple[str, ...]] = {}
    """For each of our tools, the name that a hook is told, then the others that its matcher may use."""
    after_failures = False
    """Whether PostToolUse also follows a call that failed."""
    json_outlasts_failure = False
    """Whether what a hook prints as JSON counts whatever its exit code."""

    def environment(self, project: Path) -> dict[str, str]:
        return {}

    def tool_input(self, call: ToolCall, cwd: Path) -> dict[str, Any]:
        return call.arguments

    def arguments(self, call: ToolCall, tool_input: dict[str, Any]) -> dict[str, Any]:
        """The reverse of `tool_input`, for a hook that changes it."""
        return tool_input

    def tool_response(self, call: ToolCall, result: ToolResult, tool_input: dict[str, Any]) -> Any:
        return result.text
