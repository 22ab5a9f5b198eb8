"""Options that some releases know and others do not. A fleet is upgraded a role at a time, so both run side by side.

A run that uses such an option requires the label `option:NAME`. No operator can give a worker that label, and a worker
has it if its release knows the option. So even the first release, which knows nothing of this, leaves the run alone.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from seams.records.base import Request
from seams.records.options import BEGINNING, SPEC_VERSION
from seams.records.routes import Requirements

ADDED = BEGINNING | {"strict", "function", "images", "cpus", "memory", "gpus", "hosts"}
"""Since the first release. A nested option goes by its path, and a new value of an old one as `path=value`."""

MAX_NAMED = 5


def added_in(options: Request) -> list[str]:
    given = {name: getattr(options, name) for name in ADDED & options.model_fields_set}
    return sorted(name for name, value in given.items() if value or (name == "hosts" and value is not None))


def unknown_in(model: type[BaseModel], stored: Mapping[str, Any]) -> list[str]:
    """What a later release has put into stored options, named as in `ADDED`."""
    if (version := stored.get("version", SPEC_VERSION)) not in range(SPEC_VERSION + 1):
        return [f"version={version!s:.40}"]
    try:
        model.model_validate({name: value for name, value in stored.items() if name != "version"})
    except ValidationError as error:
        found = set()
        for problem in error.errors():
            path = ".".join(part for part in problem["loc"] if isinstance(part, str))
            if problem["type"] == "extra_forbidden":
                found.add(f"{path:.100}")
            elif problem["type"] in ("enum", "literal_error"):
                found.add(f"{path:.60}={problem['input']!s:.40}")
            else:  # a known option in a new form. Its value may be private, so it is not named
                name = str(next(iter(problem["loc"]), "command"))
                found.add(f"{name}=other" if name in ADDED else name)
        return sorted(found)[:MAX_NAMED]
    return []


def unknown_among(required: Requirements) -> list[str]:
    return sorted({*required.options} - ADDED | required.unknown.keys())


def needs_newer(options: Iterable[str]) -> str:
    return f"its release does not know the option {', '.join(options)}. A newer one is needed"
