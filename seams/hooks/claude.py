"""The plugin `hooks-claude`, for the `hooks` of a Claude Code settings file."""

import os
from pathlib import Path
from typing import Any

from seams.hooks.bridge import Bridge, Config
from seams.hooks.dialect import Dialect
from seams.kernel import Context
from seams.records.durations import parse_duration
from seams.tools.definition import ToolCall, ToolResult

guard = True

_SHELL = {"background": "run_in_background"}
_THEIRS = {
    "bash": _SHELL,
    "pwsh": _SHELL,
    "terminal_send": {"text": "command"},
    "read": {"path": "file_path"},
    "write": {"path": "file_path"},
    "edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
    "grep": {"ignore_case": "-i", "context": "-C", "limit": "head_limit"},
    "subagent": {"agent": "subagent_type"},
    "skill": {"name": "skill"},
}


class ClaudeCode(Dialect):
    names = {
        "bash": ("Bash",),
        "terminal_open": ("Bash",),
        "terminal_send": ("Bash",),
        "pwsh": ("PowerShell",),
        "read": ("Read",),
        "write": ("Write",),
        "edit": ("Edit", "MultiEdit"),
        "glob": ("Glob",),
        "grep": ("Grep",),
        "subagent": ("Agent", "Task"),
        "skill": ("Skill",),
    }
    json_outlasts_failure = True

    def environment(self, project: Path) -> dict[str, str]:
        return {"CLAUDE_PROJECT_DIR": str(project)}

    def tool_input(self, call: ToolCall, cwd: Path) -> dict[str, Any]:
        theirs = {_THEIRS.get(call.name, {}).get(name, name): value for name, value in call.arguments.items()}
        if call.name in ("read", "write", "edit"):
            theirs["file_path"] = os.path.normpath(cwd / os.path.expanduser(theirs["file_path"]))
        if call.name in ("bash", "pwsh") and theirs.get("timeout"):
            theirs["timeout"] = round(parse_duration(theirs["timeout"]).total_seconds() * 1000)
        return theirs

    def arguments(self, call: ToolCall, tool_input: dict[str, Any]) -> dict[str, Any]:
        if call.name not in self.names:
            return tool_input
        ours = {theirs: name for name, theirs in _THEIRS.get(call.name, {}).items()}
        arguments = {ours.get(name, name): value for name, value in tool_input.items() if name != "description"}
        if isinstance(arguments.get("timeout"), int | float):
            arguments["timeout"] /= 1000
        return arguments

    def tool_response(self, call: ToolCall, result: ToolResult, tool_input: dict[str, Any]) -> Any:
        if call.name in ("bash", "pwsh", "terminal_open", "terminal_send"):
            return {"stdout": result.text, "stderr": "", "interrupted": False}
        if call.name in ("write", "edit"):
            return {"filePath": tool_input["file_path"], "success": True}
        return result.text


def apply(ctx: Context, config: Config) -> None:
    Bridge(ctx, config, ClaudeCode()).listen()
