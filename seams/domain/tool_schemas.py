"""A tool's JSON Schema in a form that every provider takes. One that it refuses would fail all of an agent's requests.

The form that is offered may allow more than the original, against which a call is checked.
"""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

Schema = dict[str, Any]

MAX_BRANCHES = 500
MAX_NOTE = 2000

_CHOICES = ("anyOf", "oneOf")
_CONDITIONS = ("not", "if", "then", "else", "enum", "const")
_NOT_AT_THE_TOP = (*_CHOICES, *_CONDITIONS, "allOf", "$ref")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SCHEMAS = (*_CHOICES, "allOf", "not", "if", "then", "else", "items", "prefixItems", "contains", "propertyNames")


def offered_form(schema: Schema) -> Schema:
    form = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP} | {"type": "object"}
    properties, required = _gathered(schema, schema, iter(range(MAX_BRANCHES)), ())
    form["properties"] = {_offered_name(name): each for name, each in properties.items()}
    if required:
        form["required"] = [_offered_name(name) for name in required]
    if notes := list(_notes(schema)):
        form["description"] = " ".join(filter(None, [schema.get("description"), *notes]))
    moved: Schema = {}
    portable: Schema = _portable(form, schema, form, moved)
    if moved:
        portable["$defs"] = portable.get("$defs", {}) | moved
    return portable


@lru_cache(maxsize=1024)
def form_of_model(model: type[BaseModel]) -> Schema:
    schema = model.model_json_schema()
    # Titles only repeat the names, in every request.
    for each in (schema, *schema.get("properties", {}).values()):
        each.pop("title", None)
    # A union, or a model that holds itself. Any other is left as it is.
    return offered_form(schema) if schema.keys() & _NOT_AT_THE_TOP else schema


def under_own_names(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call, with each that was offered under another name given its own again."""
    properties, _ = _gathered(schema, schema, iter(range(MAX_BRANCHES)), ())
    own = {_offered_name(name): name for name in properties}
    return {own.get(name, name): value for name, value in arguments.items()}


def _offered_name(name: str) -> str:
    """Anthropic refuses an argument with any other name, such as `$filter` or `ids[]`."""
    if re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:59]}_{_digest(name)[:4]}"


def _digest(text: str) -> str:
    return sha256(ascii(text).encode()).hexdigest()


def _target(root: Schema, reference: object) -> Any:
    """What a `$ref` within the schema points to, or None."""
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return None
    found: Any = root
    with suppress(LookupError, ValueError, TypeError):
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        return found
    return None


def _gathered(part: Any, root: Schema, budget: Iterator[int], above: tuple[int, ...]) -> tuple[Schema, list[str]]:
    """The properties that any branch of it names, and those that every way through it requires."""
    if not isinstance(part, dict) or id(part) in above or len(above) > 32 or next(budget, None) is None:
        return {}, []

    def of(branches: list[Any]) -> list[tuple[Schema, list[str]]]:
        return [_gathered(each, root, budget, (*above, id(part))) for each in branches if each]

    properties, required = dict(part.get("properties", {})), list(part.get("required", ()))
    groups = [of([each]) for each in (_target(root, part.get("$ref")), *part.get("allOf", ()))]
    groups += [of([each or {"type": "object"} for each in part.get(key, ())]) for key in _CHOICES]
    groups += [[*of([part.get("then"), part.get("else")]), ({}, [])]]
    for group in filter(None, groups):
        required += [name for name in group[0][1] if all(name in names for _, names in group)]
        for name in {name: None for theirs, _ in group for name in theirs if name not in properties}:
            forms = list({json.dumps(theirs[name]): theirs[name] for theirs, _ in group if name in theirs}.values())
            properties[name] = forms[0] if len(forms) == 1 else {"anyOf": forms}
    return properties, list(dict.fromkeys(required))


def _notes(schema: Schema) -> Iterator[str]:
    """In words, what the form no longer says."""
    for key in (key for key in _CHOICES if key in schema):
        ways = []
        for branch in schema[key]:
            properties, required = _gathered(branch, schema, iter(range(MAX_BRANCHES)), ())
            named = (_argument(name, properties.get(name), name in required) for name in [*properties, *required])
            ways.append(f"({', '.join(dict.fromkeys(named))})")
        yield f"Give one of these sets of arguments: {' or '.join(ways):.{MAX_NOTE}}."
    if conditions := {key: schema[key] for key in _CONDITIONS if key in schema}:
        yield f"The arguments must also fit {json.dumps(conditions):.{MAX_NOTE}}."


def _argument(name: str, schema: Any, required: bool) -> str:
    fixed = f"={json.dumps(schema['const'])}" if isinstance(schema, dict) and "const" in schema else ""
    return f"{'' if required else 'optional '}{_offered_name(name)}{fixed}"


def _portable(part: Any, original: Schema, form: Schema, moved: Schema) -> Any:
    """A copy without what some provider refuses at any depth. What a `$ref` no longer finds is put in `moved`."""

    def copy(each: Any) -> Any:
        return [*map(copy, each)] if isinstance(each, list) else _portable(each, original, form, moved)

    if not isinstance(part, dict):
        return part
    new = dict(part)
    for key, value in part.items():
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            new[key] = {name: copy(each) for name, each in value.items()}
        elif key in (*_SCHEMAS, "additionalProperties"):
            new[key] = copy(value)
    if isinstance(new.get("items"), list):  # a tuple, before the draft of 2020
        new["prefixItems"] = new.pop("items")
    if "array" in (types if isinstance(types := new.get("type"), list) else [types]):
        new.setdefault("items", {})
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:  # of the fourth draft
            new[exclusive] = new.pop(bound)
    if isinstance(new.get("pattern"), str) and not _is_plain(new["pattern"]):
        new["description"] = f"{new.get('description', '')} It must match /{new.pop('pattern')}/.".strip()
    if not all(map(_is_plain, new.get("patternProperties", ()))):
        del new["patternProperties"]
        new.pop("additionalProperties", None)
    if (target := _target(original, new.get("$ref"))) is not None and _target(form, new["$ref"]) != target:
        if (name := f"part_{_digest(new['$ref'])[:8]}") not in moved:
            moved[name] = {}
            moved[name] = copy(target)
        new["$ref"] = f"#/$defs/{name}"
    return new


def _is_plain(pattern: str) -> bool:
    """Providers that check a schema with Python refuse the patterns that only JavaScript reads."""
    with suppress(re.error, OverflowError, RecursionError), warnings.catch_warnings(action="ignore"):
        return bool(re.compile(pattern))
    return False
