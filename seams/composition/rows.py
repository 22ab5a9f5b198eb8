"""Rows as they are written: how a later one changes an earlier one, `${VAR}`, and what may be shown of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Literal

from seams.kernel import Config
from seams.kernel.paths import Located
from seams.records.base import SHORTEST_KEY, FilePath, Name
from seams.runtime.yamlfile import Node

HIDDEN = "***"

Role = Literal["worker", "api"]
"""Which processes mount a row. The others neither import its plugin nor read its config."""

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?")
_SECRET_KEY = re.compile(
    r"(?i)(key|token|secret|password|passwd|pass|passphrase|credentials?|auth|authorization|cookie)$"
)
_SECRET_IN_TEXT = re.compile(
    r"(?i)(://[^/:@\s]*:)[^/\s]+(?=@)|((?:key|token|secret|password|passwd|sslpassword)=|\bbearer )('[^']*'|[^&\s]+)"
)
# Narrower than what is hidden from view, since masking the value of a `sort_key` would corrupt commands' output.
_HOLDS_A_KEY = re.compile(r"(?i)^key$|(api.?key|token|secret|password|authorization)$")
_KEY_IN_TEXT = re.compile(r"(?i)(?:^bearer +(?=\S+$)|[?&](?:api.?)?key=)([^&\s]+)")
_NAMES_A_VARIABLE = re.compile(r"(\w+ )?\$\{\w+(:-)?\}")


class Header(Config):
    """All of a row but its config, which only its plugin can judge."""

    id: Name
    plugin: FilePath
    priority: int = 0
    disabled: bool = False
    guard: bool | None = None
    isolate: tuple[Name, ...] | Name = ()
    role: Role = "worker"


KEYS = [*Header.model_fields, "config"]


def suggest(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name.lower()[:100], list(known), 1)
    return f" Did you mean '{close[0]}'?" if close else ""


def merge(lists: Iterable[Node]) -> list[Node]:
    """One mapping for each id, in the order in which the ids first appear."""
    rows: dict[str, Node] = {}
    for listed in lists:
        if not isinstance(listed.value, list | None):
            raise listed.error("expected a list of rows, each like '- {id: greet, plugin: ./greet.py}'.")
        for row in listed.value or ():
            id, fields = _checked(row)
            if id in rows:
                earlier = dict(rows[id].value)
                if "plugin" in fields and not _takes_config_of(fields["plugin"].value, earlier["plugin"].value):
                    earlier.pop("config", None)
                rows[id] = _overlay(replace(rows[id], value=earlier), replace(row, value=fields))
            elif "plugin" in fields:
                rows[id] = replace(row, value=fields)
            else:
                raise row.error(f"no earlier row has the id '{id}'.{suggest(id, rows)} A new row needs a 'plugin'.")
    return list(rows.values())


def _takes_config_of(plugin: object, earlier: object) -> bool:
    """Naming `llm-openai` on the row of the default model only settles its protocol."""
    return plugin == earlier or (plugin, earlier) == ("llm-openai", "llm-auto")


def _checked(row: Node) -> tuple[str, dict[str, Node]]:
    if not isinstance(row.value, dict):
        raise row.error("a row is a mapping, like '- {id: greet, plugin: ./greet.py}'.")
    for key, node in row.value.items():
        if key not in KEYS:
            raise node.error(f"unknown key '{key}'.{suggest(key, KEYS)} A row has {', '.join(KEYS)}.")
    fields = {key: node for key, node in row.value.items() if node.value is not None}
    if "id" not in fields or not isinstance(id := fields["id"].as_text().value, str):
        raise row.error("a row needs an 'id', which is a name.")
    if "config" in fields and not isinstance(fields["config"].value, dict):
        raise fields["config"].error(f"the config of '{id}' must be a mapping.")
    return id, fields


def _overlay(earlier: Node, later: Node) -> Node:
    if not (isinstance(earlier.value, dict) and isinstance(later.value, dict)):
        return later
    merged = dict(earlier.value)
    for key, node in later.value.items():
        if key not in merged:
            merged[key] = node
        elif node.value is None:
            del merged[key]
        else:
            merged[key] = _overlay(merged[key], node)
    return replace(later, value=merged)


def expand(tree: Node, environ: Mapping[str, str]) -> Node:
    """Fill in variables. This comes after parsing, so a variable's value is always text and never YAML."""

    def fill(node: Node) -> Node:
        def lookup(match: re.Match[str]) -> str:
            name = match["name"]
            if match[0] == "$${":
                return "${"
            if not name:
                raise node.error("write a variable as ${NAME} or ${NAME:-default}, and a literal '${' as '$${'.")
            if (value := environ.get(name) or match["default"]) is None:
                raise node.error(f"the variable {name} is not set. Set it, or give a default: ${{{name}:-default}}.")
            return value

        if not isinstance(node.value, str):
            return node
        text = Located(_VARIABLE.sub(lookup, node.value))
        text.folder = node.file.parent
        return replace(node, value=text)

    return tree.map(fill)


def shown(value: Any, secret: bool = False) -> Any:
    """A config as written, without its keys and passwords. A bare `${VAR}` gives nothing away, and stays."""
    if isinstance(value, dict):
        return {key: shown(each, secret or key in ("env", "headers") or _is_secret(key)) for key, each in value.items()}
    if isinstance(value, list):
        flags = [False, *(isinstance(each, str) and each.startswith("-") and _is_secret(each) for each in value)]
        return [shown(each, secret or flagged) for each, flagged in zip(value, flags, strict=False)]
    if value is None or (isinstance(value, str) and _NAMES_A_VARIABLE.fullmatch(value)):
        return value
    if secret:
        return HIDDEN
    return (
        _SECRET_IN_TEXT.sub(lambda match: (match[1] or match[2]) + HIDDEN, value) if isinstance(value, str) else value
    )


def keys_in(value: Any, name: str = "") -> Iterator[str]:
    """The API keys and tokens in a config whose variables are filled in."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from keys_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from keys_in(each, name)
    elif isinstance(value, str):
        found = _KEY_IN_TEXT.findall(text := value.strip()) or ([text] if _HOLDS_A_KEY.search(name) else [])
        yield from (key for key in found if len(key) >= SHORTEST_KEY)


def _is_secret(name: str) -> bool:
    return _SECRET_KEY.search(name) is not None
