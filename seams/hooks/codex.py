"""The plugin `hooks-codex`, for a Codex `hooks.json` or the `hooks` of its `config.toml`."""

from pathlib import Path
from typing import Any

from seams.errors import InvalidInput
from seams.hooks.bridge import Bridge, Config
from seams.hooks.dialect import Dialect
from seams.kernel import Context
from seams.tools.definition import ToolCall

guard = True

_PATCH = ("apply_patch", "Edit", "Write")


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.splitlines()]


class Codex(Dialect):
    names = {
        "bash": ("Bash",),
        "terminal_open": ("Bash",),
        "terminal_send": ("Bash",),
        "write": _PATCH,
        "edit": _PATCH,
        "subagent": ("spawn_agent", "Agent"),
    }
    after_failures = True

    def tool_input(self, call: ToolCall, cwd: Path) -> dict[str, Any]:
        """Codex changes files by patches, and its hooks read the paths from their headers."""
        given = call.arguments
        if call.name == "terminal_send":
            return {"command": given["text"]}
        if call.name == "write":
            body = [f"*** Add File: {given['path']}", *_marked("+", given["content"])]
        elif call.name == "edit":
            body = [f"*** Update File: {given['path']}", "@@", *_marked("-", given["old"]), *_marked("+", given["new"])]
        else:
            return given
        return {"command": "\n".join(["*** Begin Patch", *body, "*** End Patch", ""])}

    def arguments(self, call: ToolCall, tool_input: dict[str, Any]) -> dict[str, Any]:
        if call.name == "terminal_send":
            return call.arguments | {"text": tool_input.get("command")}
        if call.name not in ("write", "edit"):
            return tool_input
        if tool_input != self.tool_input(call, Path()):
            raise InvalidInput("a hook rewrote the patch, which cannot be turned back into this call")
        return call.arguments


def apply(ctx: Context, config: Config) -> None:
    Bridge(ctx, config, Codex()).listen()
