"""JSON from users and models: parsing it within bounds, and checking it against a JSON Schema."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend, validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from seams.errors import InvalidInput
from seams.records.patterns import compile_pattern, from_javascript

MATCH_SECONDS = 1.0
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


def check_schema(schema: dict[str, Any], with_patterns: bool = True) -> None:
    """Without `with_patterns`, one that cannot be read here is let through, and `mismatch` then takes it to match."""
    check_depth(schema)
    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("it is not a JSON Schema: $schema must be a string")
    draft: Any = validator_for(schema, Draft202012Validator)
    try:
        draft.check_schema(schema, _PATTERNS if with_patterns else None)
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: {error.message:.300}") from None


def mismatch(schema: dict[str, Any], value: Any) -> str | None:
    """Why `value` does not fit `schema`, if it does not."""
    # Without `$schema`, or a `$ref` to the top would go on with jsonschema's own class.
    bare = {key: each for key, each in schema.items() if key != "$schema"}
    # An empty registry: jsonschema would otherwise fetch a remote $ref.
    validator = _with_our_patterns(validator_for(schema, Draft202012Validator))(bare, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except (Unresolvable, RecursionError):
        return "the schema has a $ref that leads outside it, or in a circle"
    except TimeoutError:
        return "a pattern of the schema takes too long on it"
    except re.error as unread:  # `unevaluatedProperties` reads the patterns beside it by itself
        return f"a pattern of the schema cannot be checked: {unread}"
    return f"{error.json_path}: {error.message:.500}" if error else None


@lru_cache(maxsize=256)
def _searcher(pattern: str) -> Callable[[str], object] | None:
    """A schema's patterns are JavaScript's, of which `re` reads only some. It takes those too long for our limit."""
    with suppress(InvalidInput):
        return partial(compile_pattern(from_javascript(pattern)).search, timeout=MATCH_SECONDS)
    with suppress(re.error, OverflowError, RecursionError):
        return re.compile(pattern).search
    return None


_PATTERNS = FormatChecker(())
_PATTERNS.checks("regex")(lambda pattern: not isinstance(pattern, str) or bool(_searcher(pattern)))


def _matches(pattern: str, text: str) -> bool:
    return (search := _searcher(pattern)) is None or bool(search(text))


@cache
def _with_our_patterns(draft: Any) -> Any:
    def pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matches(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def by_pattern(validator: Any, patterns: dict[str, Any], value: Any, schema: Any) -> Iterator[ValidationError]:
        for (pattern, part), name in product(patterns.items(), value if isinstance(value, dict) else ()):
            if _matches(pattern, name):
                yield from validator.descend(value[name], part, path=name, schema_path=pattern)

    def additional(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {name: each for name, each in value.items() if not any(_matches(one, name) for one in patterns)}
            schema = {"properties": schema.get("properties", {})}
        return draft.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    keywords = {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": additional}
    return extend(draft, keywords)  # type: ignore[no-untyped-call]
