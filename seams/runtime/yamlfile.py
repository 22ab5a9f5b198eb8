"""A user's YAML file, as a tree of values that know their file and line.

Scalars follow the core schema of YAML 1.2, so `on`, `no` and dates are text. The tree is built from the parser's
events, which lets every limit apply before the work that it bounds.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from seams.errors import InvalidInput, explain
from seams.records.base import storable

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000
"""This and `MAX_TEXT` count an alias as all that it stands for."""
MAX_TEXT = 16 << 20

M = TypeVar("M", bound=BaseModel)

_SCALARS: dict[str, Callable[[str], Any]] = {
    r"|~|null|Null|NULL": lambda text: None,
    r"true|True|TRUE|false|False|FALSE": lambda text: text.lower() == "true",
    r"[-+]?[0-9]{1,100}": int,
    r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}": lambda text: int(text, 0),
    r"[-+]?(\.[0-9]{1,100}|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?": float,
}
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    value: Any
    """A scalar, a list of nodes, or a dict of them by key. Keys are always text."""
    file: Path
    line: int
    """For a mapping's value, the line of its key."""
    spelling: str | None = None
    """A number or a boolean as it was typed."""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self.where}: {message}")

    def map(self, change: Callable[[Node], Node]) -> Node:
        """The same tree with each scalar changed."""
        if isinstance(self.value, dict):
            return replace(self, value={key: child.map(change) for key, child in self.value.items()})
        if isinstance(self.value, list):
            return replace(self, value=[child.map(change) for child in self.value])
        return change(self)

    def as_text(self) -> Node:
        """With numbers and booleans as they were typed, so that `3.10` is not `3.1`."""
        return self.map(lambda node: replace(node, value=node.spelling) if node.spelling else node)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value

    def at(self, location: Sequence[str | int]) -> Node:
        """The deepest node on a pydantic error's `loc`, which also holds names of union members that no file has."""
        node = self
        for part in location:
            parts = range(len(node.value)) if isinstance(node.value, list) else node.value
            if isinstance(parts, dict | range) and part in parts:
                node = node.value[part]
        return node

    def validate(self, model: type[M], what: str = "", extra: Literal["forbid"] | None = None) -> M:
        """Where the model wants text, a number or a boolean counts as typed. An error gives the line, then `what`."""
        try:
            return model.model_validate(self.plain(), extra=extra)
        except ValidationError as error:
            wanted = {self.at(problem["loc"]) for problem in error.errors() if problem["type"] == "string_type"}
        mended = self.map(lambda node: node.as_text() if node in wanted else node)
        try:
            return model.model_validate(mended.plain(), extra=extra)
        except ValidationError as error:
            problems = error.errors()
            # A misspelt key also shows as a missing one, which has no line of its own.
            first = next((problem for problem in problems if problem["type"] != "missing"), problems[0])
            raise self.at(first["loc"]).error(f"{what}: {explain(error)}" if what else explain(error)) from None


def read(path: Path) -> Node:
    """The file's one document. The value of an empty file is None."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InvalidInput(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split it.")
    try:
        return _Builder(path, YAML(typ="safe", pure=True).parse(data)).document()
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        context = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        remedy = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        if (at := data.find("\u00a0".encode())) >= 0:
            remedy += f" Line {len(data[: at + 1].splitlines())} has a no-break space, which YAML takes for text."
        raise InvalidInput(f"{path}:{line}: this is not valid YAML: {error.problem}{context}.{remedy}") from None
    except ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InvalidInput(f"{path}:{line}: this is not text ({error.reason}). Save the file as UTF-8.") from None
    except (ValueError, OverflowError, AssertionError) as error:
        if isinstance(error, InvalidInput):
            raise
        # The scanner lets these out for an escape past Unicode, and for an unknown %YAML version.
        raise InvalidInput(f"{path} is not valid YAML: {error}.") from None


class _Builder:
    def __init__(self, file: Path, stream: Iterator[Any]) -> None:
        self._file = file
        self._events = stream
        self._anchors: dict[str, Node] = {}
        self._values = self._text = 0

    def document(self) -> Node:
        root = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 0)
                if root and node.value is not None:
                    raise node.error("a second document begins here. Keep one document in a file.")
                root = root or node
        return root or Node(None, self._file, 1)

    def _node(self, event: Any, depth: int) -> Node:
        node = Node(None, self._file, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise node.error(f"*{event.anchor} refers to no anchor above it. Put quotes around it if it is text.")
            self._count_all(self._anchors[event.anchor], depth, node)
            return self._anchors[event.anchor]
        if event.tag and event.tag not in _TEXT_TAGS:
            raise node.error(f"tags such as {event.tag} are not supported. Put quotes around it if it is text.")
        self._count(getattr(event, "value", ""), depth, node)
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, node)
        elif isinstance(event, events.SequenceStartEvent):
            node = replace(node, value=list(self._children(depth)))
        else:
            node = replace(node, value=self._mapping(self._children(depth)))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _scalar(self, event: Any, node: Node) -> Node:
        if not event.style and not event.tag:
            for pattern, convert in _SCALARS.items():
                if re.fullmatch(pattern, event.value):
                    value = convert(event.value)
                    return replace(node, value=value, spelling=None if value is None else event.value)
        return replace(node, value=storable(event.value))

    def _mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for key in children:
            name, value = key.spelling or key.value, next(children)
            if not isinstance(name, str):
                raise key.error("a key must be text. Put quotes around a value that begins with '{' or '['.")
            if name in own:
                raise key.error(f"the key '{name}' is repeated from line {own[name].line}. Keep one.")
            own[name] = replace(value, line=key.line)
        if merge := own.pop("<<", None):
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise merge.error("'<<' takes a mapping, or a list of them.")
                for name, value in source.value.items():
                    own.setdefault(name, value)
        return own

    def _count(self, text: str, depth: int, place: Node) -> None:
        self._values += 1
        self._text += len(text)
        if depth > MAX_DEPTH:
            raise place.error(f"this is nested more than {MAX_DEPTH} levels deep.")
        if self._values > MAX_VALUES or self._text > MAX_TEXT:
            raise place.error(
                f"with its aliases written out, the file passes {MAX_VALUES:,} values or {MAX_TEXT >> 20} MiB of text."
            )

    def _count_all(self, node: Node, depth: int, place: Node) -> None:
        value = node.value
        self._count(
            value if isinstance(value, str) else "".join(value) if isinstance(value, dict) else "", depth, place
        )
        for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self._count_all(child, depth + 1, place)
