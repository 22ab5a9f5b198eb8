"""Globs as `.gitignore` reads them, plus `{a,b}`. Matching never backtracks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from seams.files.definition import MAX_PATTERN, FileError
from seams.records.files import MAX_ALTERNATIVES, alternatives


class Glob:
    def __init__(self, pattern: str, typed: bool = False) -> None:
        """In one that is `typed` for a search, brackets also stand for themselves, as in `app/[id]/page.tsx`."""
        parts = [part for part in pattern.split("/") if part not in ("", ".")]
        self._parts = parts if "/" in pattern else ["**", *parts]
        self._fits = _fits_as_typed if typed and ("[" in pattern or "\\" in pattern) else fnmatchcase

    @property
    def last(self) -> str:
        """What the last name of any path that it matches must fit."""
        return self._parts[-1] if self._parts else "*"

    def matches(self, path: Sequence[str]) -> bool:
        if self._parts and path and not self._fits(path[-1], self._parts[-1]):
            return False
        reached = {0}
        for index, part in enumerate(self._parts):
            if part == "**":  # At the end it means what is inside, so at least one name.
                reached = set(range(min(reached) + (index == len(self._parts) - 1), len(path) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(path) and self._fits(path[at], part)}
            if not reached:
                return False
        return len(path) in reached

    def may_match_within(self, folder: Sequence[str]) -> bool:
        for name, part in zip(folder, self._parts, strict=False):
            if part == "**" or not self._fits(name, part):
                return part == "**"
        return len(folder) < len(self._parts)


def _for_fnmatch(pattern: str) -> str:
    """It knows neither a backslash nor `[^…]`."""
    return re.sub(r"\\(.)|\[\^", lambda it: f"[{it[1]}]" if it[1] in ("*", "?", "[") else it[1] or "[!", pattern)


def _fits_as_typed(name: str, part: str) -> bool:
    return fnmatchcase(name, _for_fnmatch(part)) or fnmatchcase(name, part.replace("[", "[[]"))


def expand(pattern: str, typed: bool = False) -> list[Glob]:
    if len(pattern) > MAX_PATTERN or len(plain := alternatives(pattern)) > MAX_ALTERNATIVES:
        raise FileError(f"A glob can have {MAX_PATTERN} characters and {MAX_ALTERNATIVES} alternatives. Split it.")
    return [Glob(each, typed) for each in plain]


@dataclass(frozen=True)
class Rule:
    """A line of a `.gitignore` that lies `depth` names below the root."""

    depth: int
    glob: Glob
    keeps: bool
    folders_only: bool


def rules(lines: Iterable[str], depth: int) -> list[Rule]:
    return [
        Rule(depth, Glob(_for_fnmatch(line.removeprefix("!").rstrip("/"))), line[0] == "!", line[-1] == "/")
        for line in map(str.rstrip, lines)
        if line and not line.startswith("#")
    ]


def is_ignored(path: Sequence[str], is_folder: bool, rules: Sequence[Rule]) -> bool:
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.glob.matches(path[rule.depth :]):
            return not rule.keeps
    return False
