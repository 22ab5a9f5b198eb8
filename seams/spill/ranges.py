"""Ranges as people and models write them: `A:B`, `A:`, `:B`, or one line's number."""

import re

from seams.errors import InvalidInput


def _parse(text: str, what: str, least: int) -> tuple[int, int | None]:
    match = re.fullmatch(r"([0-9]{0,18}) *([:-]?) *([0-9]{0,18})", text.strip())
    if match and text.strip() and (match[1] or match[2] == ":") and (match[2] or not match[3]):
        start = int(match[1] or least)
        end = int(match[3]) if match[3] else None if match[2] else start + 1 - least
        if start >= least and (end is None or end >= start):
            return start, end
    raise InvalidInput(f"{what}: {text!r:.60} is not a range. Write it like 100:200, counting from {least}.")


def line_range(text: str) -> tuple[int, int | None]:
    """From 1, both ends included."""
    return _parse(text, "lines", 1)


def byte_range(text: str) -> tuple[int, int | None]:
    """From 0, the end not included."""
    return _parse(text, "bytes", 0)
