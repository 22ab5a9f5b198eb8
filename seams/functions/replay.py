"""Holding a workflow's calls against those that were recorded, and sending on those that are new."""

import json
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from types import FrameType
from typing import Any, NoReturn, Protocol
from uuid import UUID

from pydantic import BaseModel

from seams import errors
from seams.errors import InvalidInput
from seams.records.python_workflows import MAX_CALLS

Message = dict[str, Any]

_OURS = os.path.dirname(__file__) + os.sep


class Link(Protocol):
    """The way to whatever does the calls: a worker, or a test."""

    def ask(self, call: Message) -> Message:
        """The outcome. If the workflow is suspended meanwhile, the process ends in here."""

    def reach(self, position: int) -> None:
        """The function turns to its `Flow` for this many times."""

    def abort(self, error: str) -> NoReturn:
        """Fail the workflow, in a way that its code cannot catch."""


def _comparable(value: Any) -> Any:
    """A step's arguments may be anything. One that is no plain value counts by its type."""
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(_spelled(each) for each in value)
    plain = isinstance(value, date | time | timedelta | Decimal | Enum | PurePath | UUID | bytes)
    return str(value) if plain else type(value).__qualname__


def _spelled(what: Any) -> str:
    return json.dumps(what, default=_comparable, skipkeys=True)


class Replay:
    def __init__(self, link: Link, history: Iterator[Message], root: str, *, retried: bool = False) -> None:
        """`root` is the code's folder. A workflow that is `retried` may keep results from its earlier runs."""
        self._link, self._history, self._root, self._retried = link, history, root + os.sep, retried
        self._seen = Counter[str]()
        self._number = self._position = 0
        self._thread = threading.get_ident()
        self.in_step = False
        self.afresh = False
        """Some work has been done in this run, and not kept from an earlier one."""

    def _line(self) -> str:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_filename.startswith(_OURS):
            frame = frame.f_back
        return f"{frame.f_code.co_filename.removeprefix(self._root)}:{frame.f_lineno}"[-400:] if frame else ""

    def turn(self) -> None:
        if self.in_step or threading.get_ident() != self._thread:
            raise InvalidInput("A Flow serves the workflow's own thread, outside its steps. Move this call there.")
        self._position += 1
        self._link.reach(self._position)

    def begin(self, verb: str, label: str, what: Any) -> tuple[Message, Message]:
        """The next call, and its record, which is empty if it is new. `what` tells it from any other."""
        self.turn()
        if self._number >= MAX_CALLS:
            self._link.abort(f"A workflow may make {MAX_CALLS:,} calls. Hand the rest to child workflows.")
        digest = sha256(_spelled([verb, what]).encode()).hexdigest()[:32]
        self._seen[digest] += 1
        key, label = f"{digest}.{self._seen[digest]}", f"{label:.290}".encode(errors="replace").decode()
        call = {"verb": verb, "number": self._number, "key": key, "label": label, "line": self._line()}
        self._number += 1
        record = next(self._history, {})
        if record and record["key"] != key:
            other = " with other arguments or options" * (record["label"] == label)
            self._diverged(f"At {call['line']} it called {label}{other}", record)
        return call, record

    def finish(self) -> None:
        if record := next(self._history, None):
            self._diverged("It returned", record)

    def _diverged(self, instead: str, record: Message) -> NoReturn:
        self._link.abort(
            f"The workflow took another way when it was replayed. {instead}, but the recorded call is "
            f"{record['label']}, at {record['line']}. Put what can change, such as the clock, chance and requests, "
            "in flow.step."
        )

    def recall(self, call: Message) -> Message | None:
        """The outcome of the same step in an earlier run."""
        return (self.send(call | {"verb": "recall"}) or None) if self._retried else None

    def send(self, call: Message) -> Message:
        return self._link.ask({"line": call.get("line") or self._line(), **call, "position": self._position})

    def call(self, verb: str, label: str, what: Any, **request: Any) -> tuple[Message, Message | None]:
        """Its outcome, and its child's run if that is known to have ended."""
        call, record = self.begin(verb, label, what)
        outcome = record.get("outcome") or self.send(call | request)
        return checked(outcome), record.get("run")

    def read(self, locator: str) -> str:
        return str(checked(self.send({"verb": "read", "body": {"locator": locator}}))["text"])

    def value(self, outcome: Message) -> Any:
        return json.loads(self.read(outcome["locator"])) if "locator" in outcome else outcome["value"]


def checked(outcome: Message) -> Message:
    if "refused" in outcome:
        raise getattr(errors, outcome["type"], errors.SeamsError)(outcome["refused"])
    return outcome
