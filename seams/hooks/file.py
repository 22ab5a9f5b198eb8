"""Reading a hooks file. Claude Code and Codex give it the same shape, in JSON or, for Codex, also in TOML."""

import json
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError, field_validator

from seams.errors import InvalidInput, explain

MAX_FILE = 2**20
EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SubagentStop")


class Handler(BaseModel):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    """With these, `command` is a program and not a shell line."""
    timeout: float = Field(default=600, gt=0, le=86400)
    background: bool = Field(default=False, alias="async")
    condition: str | None = Field(default=None, alias="if")
    """Like `Bash(git push *)`."""


class Group(BaseModel):
    matcher: str | None = None
    hooks: list[Handler]

    @field_validator("matcher")
    @classmethod
    def _is_a_pattern(cls, matcher: str | None) -> str | None:
        try:
            return None if matcher in (None, "", "*") else re.compile(matcher or "").pattern
        except re.error as error:
            raise ValueError(f"it is not a regular expression: {error}") from None

    def matches(self, names: Sequence[str]) -> bool:
        """Plain names, alone or in a list, match exactly. Anything else is a regular expression."""
        if not self.matcher or not names:
            return True
        if re.fullmatch(r"[\w|, -]+", self.matcher):
            return any(name in names for name in re.split(r"[|, ]+", self.matcher))
        return any(re.search(self.matcher, name) for name in names)


class _Hooks(BaseModel):
    hooks: dict[str, list[Group]]


def read_hooks(path: Path, warn: Callable[[str], object]) -> dict[str, list[Group]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            if len(text := file.read(MAX_FILE + 1)) > MAX_FILE:
                raise ValueError(f"it is larger than {MAX_FILE >> 20} MiB")
        document = tomllib.loads(text) if path.suffix == ".toml" else json.loads(text)
        if not isinstance(document, dict) or not isinstance(document.get("hooks"), dict):
            raise ValueError("it has no `hooks` object at its top")
        spelled = {name.lower(): name for name in EVENTS}
        wanted = {spelled[name.lower()]: each for name, each in document["hooks"].items() if name.lower() in spelled}
        hooks = {} if document.get("disableAllHooks") else _Hooks(hooks=wanted).hooks
    except OSError as error:
        raise InvalidInput(f"Cannot read the hooks file {path}: {error.strerror}. Check the row's `file`.") from None
    except (ValueError, RecursionError) as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise InvalidInput(f"The hooks file {path} cannot be used: {cause}. Mend it, or disable its row.") from None
    if unknown := [name for name in document["hooks"] if name.lower() not in spelled]:
        warn(f"{path}: these events never occur in Seams: {', '.join(unknown)}")
    for event, group in ((event, group) for event, groups in hooks.items() for group in groups):
        if any(each.type == "command" and not each.command for each in group.hooks):
            raise InvalidInput(f"The hooks file {path} has a {event} hook without a command. Give it one.")
        if others := {each.type for each in group.hooks} - {"command"}:
            warn(f"{path}: only command hooks run, not this {event} hook of type {', '.join(sorted(others))}")
        group.hooks = [each for each in group.hooks if each.type == "command"]
    return hooks
