"""Fitting the inputs of a Python workflow to its JSON Schema, where its code cannot be loaded."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from seams.domain.refusals import unknown
from seams.errors import InvalidInput
from seams.records.schemas import mismatch, parse_json


def fitted(schema: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Text that does not fit is read as JSON, since a command line has only text."""
    declared, found = schema.get("properties", {}), dict(inputs)
    for name, value in inputs.items():
        if name not in declared:
            if schema.get("additionalProperties") is False:
                raise InvalidInput(f"inputs: {unknown('input', name, declared)}")
            continue
        own = {"$defs": schema.get("$defs", {}), **declared[name]}
        if (problem := mismatch(own, value)) and isinstance(value, str):
            with suppress(ValueError):
                found[name] = parse_json(value)
                problem = mismatch(own, found[name])
        if problem:
            raise InvalidInput(f"inputs.{name}: {problem}")
    if missing := [name for name in schema.get("required", ()) if name not in inputs]:
        raise InvalidInput(f"inputs: {', '.join(missing)} must be given.")
    return found
