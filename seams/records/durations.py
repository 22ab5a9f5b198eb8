"""Durations as people type them: `90`, `90s`, `15m`, `1h30m`, `2d`."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from seams.errors import InvalidInput

LONGEST = timedelta(days=3650)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_NUMBER = r"\d{1,12}(?:\.\d{1,9})?"
_PART = rf"({_NUMBER}) ?(ms|[smhdw]) ?"


def parse_duration(value: object) -> timedelta:
    text = value.strip().lower() if isinstance(value, str) else ""
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    elif re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_PART}){{1,6}}", text):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    else:
        raise InvalidInput(f"{value!r:.60} is not a duration. Write it like 90, 90s, 15m, 1h30m or 2d.")
    if not 0.001 <= seconds <= LONGEST.total_seconds():
        raise InvalidInput(f"A duration must be between 1ms and {LONGEST.days}d, not {value!r:.60}.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The two largest units: `1h30m`, `45s`, `250ms`."""
    rest = round(duration.total_seconds(), 3)
    if rest < 60:
        return f"{rest * 1000:.0f}ms" if 0 < rest < 1 else f"{round(rest, 1):g}s"
    parts = []
    for unit in "dhms":
        amount, rest = divmod(rest, _UNITS[unit])
        if amount:
            parts.append(f"{amount:.0f}{unit}")
    return "".join(parts[:2])


Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(lambda duration: duration.total_seconds(), return_type=float, when_used="json"),
    WithJsonSchema({"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string"}], "examples": ["1h30m"]}),
]
