"""One spelling for options that mean the same, so that an idempotency key knows a request that is typed another way."""

from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from seams.errors import InvalidInput

ANOTHER_REQUEST = "was used for another request"

_DURATIONS = frozenset({"timeout", "start_timeout", "in", "every", "jitter", "sleep", "expires_in"})
_NESTING = frozenset({"job", "jobs", "turn", "workflow", "schedule", "webhook"})
_UNORDERED = frozenset({"tags", "secrets", "limits", "after", "retry_on", "scopes", "on", "hosts"})
_MEANT_WHEN_EMPTY = frozenset({"output_schema", "hosts"})
_DEFAULTS = {"priority": 0, "retries": 0, "shell": "bash", "strict": False, "mode": "queue", "format": "json"}
_DEFAULTS |= {"gpus": 0, "overlap": "skip", "catch_up": "latest", "retry_on": ["exit", "lost", "timeout"]}


def canonical(asked: Any) -> Any:
    """Options, or a list that holds some. What it does not understand, it leaves as it is."""
    if isinstance(asked, list):
        return [canonical(each) for each in asked]
    if not isinstance(asked, Mapping):
        return asked
    spelled = {name: _value(name, value) for name, value in asked.items()}
    return {
        name: value
        for name, value in spelled.items()
        if (value not in (None, [], (), {}) or name in _MEANT_WHEN_EMPTY) and value != _DEFAULTS.get(name)
    }


def _value(name: str, value: Any) -> Any:
    if name in _DURATIONS:
        from seams.records.durations import parse_duration  # it loads pydantic, which few commands need

        with suppress(InvalidInput):
            return parse_duration(value).total_seconds()
    if name == "memory":
        from seams.records.resources import parse_memory

        with suppress(InvalidInput):
            return parse_memory(value)
    if name == "cpus" and isinstance(value, int):
        return float(value)
    if name in _UNORDERED and isinstance(value, list | tuple | Set):
        return sorted(set(map(str, value)))
    if name == "cwd" and isinstance(value, str):
        return str(PurePosixPath(value))
    return canonical(value) if name in _NESTING else value
