"""How a workflow's inputs, items and outputs reach its steps: as `{{ inputs.name }}` in text, and as variables."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from seams.errors import InvalidInput
from seams.records.options import MAX_PROMPT_CHARACTERS

# The two misspellings are matched so that they can be refused. Any other braces, such as Go's, are plain text.
PLACEHOLDER = re.compile(r"\{\{ {0,8}((?:inputs?|items?)(?:\.[^{}.\n]{1,200}?){0,16}) {0,8}\}\}")
OUTPUT = re.compile(r"\{\{ {0,8}(steps\.([\w-]{1,100})\.output(?:\.[^{}.\n]{1,200}?){0,16}) {0,8}\}\}")
_EITHER = re.compile(f"{PLACEHOLDER.pattern}|{OUTPUT.pattern}")


def steps_named(text: str) -> list[str]:
    return [found[2] for found in OUTPUT.finditer(text)]


def placeholders(text: str) -> list[list[str]]:
    return [found.split(".") for found in PLACEHOLDER.findall(text)]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def look_up(path: list[str], values: Mapping[str, Any]) -> Any:
    value: Any = values
    for depth, part in enumerate(path):
        if isinstance(value, list) and part.isascii() and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        elif isinstance(value, Mapping) and part in value:
            value = value[part]
        else:
            has = f" It has: {', '.join(value):.200}." if isinstance(value, Mapping) and value else ""
            raise InvalidInput(f"{{{{ {'.'.join(path)} }}}}: {'.'.join(path[:depth])} has no {part!r}.{has}")
    return value


def render(text: str, values: Mapping[str, Any], printed: Mapping[str, str]) -> str:
    """In one pass, so that braces within a value stay as they are. So do those that name no step in `printed`."""
    room = MAX_PROMPT_CHARACTERS

    def fill(match: re.Match[str]) -> str:
        nonlocal room
        path, step = (match[1] or match[2]).split("."), match[3]
        if step and step not in printed:
            return match[0]
        filled = printed[step] if step and len(path) == 3 else as_text(look_up(path, values))
        if (room := room - len(filled)) < 0:
            raise InvalidInput(f"filled in, it is longer than {MAX_PROMPT_CHARACTERS:,} characters.")
        return filled

    return _EITHER.sub(fill, text)


def variable(prefix: str, name: str) -> str:
    bare = "".join(each for each in unicodedata.normalize("NFD", name.strip()) if not unicodedata.combining(each))
    return f"{prefix}_{re.sub(r'[^A-Z0-9]', '_', bare.upper())}"


def item_variables(item: Any) -> dict[str, str]:
    fields = item.items() if isinstance(item, dict) else ()
    return {"ITEM": as_text(item)} | {variable("ITEM", name): as_text(value) for name, value in fields}
