"""JSON from users and models: parsing it within bounds, and checking it against a JSON Schema."""

import json
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

MAX_DEPTH = 64


def check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [child for children in nested for child in children]):
            return
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def parse_json(text: str) -> Any:
    """Raises ValueError for all that could not be stored again: NaN, lone surrogates, deep nesting."""
    value = from_json(text, allow_inf_nan=False)
    check_depth(value)
    json.dumps(value, allow_nan=False)  # 1e999 parses, as infinity
    return value


def check_schema(schema: dict[str, Any]) -> None:
    check_depth(schema)
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("it is not a JSON Schema: $schema must be a string")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: {error.message:.300}") from None


def mismatch(schema: dict[str, Any], value: Any) -> str | None:
    """Why `value` does not fit `schema`, if it does not."""
    # An empty registry: jsonschema would otherwise fetch a remote $ref.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads outside it, or in a circle"
    return f"{error.json_path}: {error.message:.500}" if error else None
