"""Conditions, such as a step's `when`. They are JMESPath, which has no side effects and no loops.

A command prints text and `--input` gives text, so text that spells a number or a boolean compares as one.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from seams.errors import InvalidInput

Node = Mapping[str, Any]

_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d{0,30})(\.\d{1,30})?")
_CHAINS = (
    "subexpression",
    "index_expression",
    "projection",
    "filter_projection",
    "value_projection",
    "flatten",
    "pipe",
)
_SPELLING = """Write text as 'high', other values as `3` or `true`, a name with a hyphen as "my-step", and && || !."""


class Condition:
    def __init__(self, text: str, roots: Collection[str]) -> None:
        """`roots` are the names that it may begin with."""
        try:
            self._tree: Any = jmespath.compile(text).parsed
        except (JMESPathError, RecursionError) as error:
            cause = "it needs no braces around it" if "{{" in text else str(error).partition("\n")[0].rstrip(": ")
            raise InvalidInput(f"this is not JMESPath ({cause:.200}). {_SPELLING}") from None
        _check_cost(self._tree)
        self.paths = list(_paths(self._tree))
        """What it reads, as far as that is spelled out: `["steps", "triage", "output"]`."""
        self.compared = list(_compared(self._tree))
        """Each of those that it compares with a fixed value, and that value."""
        for path in self.paths:
            if not path or path[0] not in roots:
                name = path[0] if path else "@"
                close = "".join(f" Did you mean {each}?" for each in get_close_matches(name, roots, n=1))
                raise InvalidInput(f"it sees {', '.join(roots)}, and no {name!r:.60}.{close or f' {_SPELLING}'}")

    def holds(self, values: Mapping[str, Any]) -> bool:
        interpreter = _Interpreter()
        try:
            return not interpreter._is_false(interpreter.visit(self._tree, values))
        except JMESPathTypeError as error:
            wanted = " or ".join(error.expected_types)
            raise InvalidInput(f"{error.function_name}() takes {wanted}, and got {error.actual_type}.") from None
        except (TypeError, ValueError):
            raise InvalidInput("it compares the sizes of values that are not both numbers or both text.") from None


def _check_cost(node: Node) -> None:
    """It builds nothing, so that its time grows no faster than what it reads."""
    children = [each for each in node["children"] if isinstance(each, dict)]
    if node["type"] == "function_expression":
        if (name := node["value"]) not in Functions.FUNCTION_TABLE or name == "join":
            raise InvalidInput(f"a condition has no function {name!r:.60}. Try length, contains or starts_with.")
        wanted = Functions.FUNCTION_TABLE[name]["signature"]
        if len(children) != len(wanted) and not wanted[-1].get("variadic"):
            raise InvalidInput(f"{name}() takes {len(wanted)} argument{'s' * (len(wanted) > 1)}.")
    if node["type"].startswith("multi_select") and any(each["type"] != "literal" for each in children):
        raise InvalidInput("a list in a condition may hold only fixed values, as in ['high', 'urgent'].")
    for child in children:
        _check_cost(child)


def _fields(node: Node) -> tuple[list[str], bool]:
    """The names with which a chain begins, and whether they are all of it."""
    if node["type"] == "field":
        return [node["value"]], True
    names: list[str] = []
    for child in node["children"] if node["type"] == "subexpression" else ():
        more, whole = _fields(child)
        names += more
        if not whole:
            return names, False
    return (names, True) if names else (_fields(node["children"][0])[0] if node["type"] in _CHAINS else [], False)


def _paths(node: Node) -> Iterator[list[str]]:
    if (names := _fields(node)[0]) or node["type"] in ("current", "identity"):
        yield names
    elif node["type"] != "expref":
        for child in node["children"][: 1 if node["type"] in _CHAINS else None]:
            yield from _paths(child)


def _compared(node: Node) -> Iterator[tuple[list[str], Any]]:
    children = [each for each in node["children"] if isinstance(each, dict)]
    if node["type"] == "comparator":
        for side, other in (children, children[::-1]):
            if other["type"] == "literal":
                yield _fields(side)[0], other["value"]
    elif node["type"] not in _CHAINS:
        for child in children:
            yield from _compared(child)


def _as_compared(value: Any, other: Any) -> Any:
    spelled = isinstance(value, str) and isinstance(other, int | float) and _SCALAR.fullmatch(value)
    return json.loads(value) if spelled else value


class _Interpreter(TreeInterpreter):
    def visit_comparator(self, node: Any, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        sides = [{"type": "literal", "value": _as_compared(*pair)} for pair in ((left, right), (right, left))]
        return super().visit_comparator(node | {"children": sides}, value)

    def _is_false(self, value: Any) -> bool:
        return value is None or value is False or value in ("", [], {}, "false")

    def visit_not_expression(self, node: Any, value: Any) -> bool:
        return self._is_false(self.visit(node["children"][0], value))
