"""A workflow as its author wrote it, in a file or as a mapping, on its way to the service."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from seams.client import local, requests
from seams.client.connection import Connection
from seams.client.item_files import read_items
from seams.domain import templates
from seams.domain.calendar import Calendar
from seams.domain.plans import Checked, checked
from seams.domain.refusals import about, unknown
from seams.errors import InvalidInput
from seams.records.workflows import LISTS, Defaults, WorkflowSpec
from seams.runtime import yamlfile
from seams.runtime.yamlfile import Node

Definition = str | os.PathLike[str] | Mapping[str, Any]


def is_a_name(given: Definition) -> bool:
    """Of a kept workflow, and not of a file."""
    spelled = isinstance(given, str) and not re.search(r"[/\\]|\.(ya?ml|json)$", given, re.IGNORECASE)
    return spelled and not os.path.isfile(str(given))


def check_inputs(given: Mapping[str, Any], declared: Mapping[str, Any], definition: object) -> None:
    """An input must be declared or, as those of an alert may be, at least used."""
    text = json.dumps(definition)
    used = {(*path, "*")[1] for path in templates.placeholders(text) if path[0] == "inputs"}
    used |= set(re.findall(r"INPUT_\w+", text))
    for name in given:
        if name not in declared and (declared or not used & {"*", name, templates.variable("INPUT", name)}):
            raise InvalidInput(f"inputs: {unknown('input', name, declared)}")


def _as_typed(node: Node) -> Node:
    """`3.10` and `007` stay text, since as numbers they would reach a command spelled otherwise."""
    return node.map(lambda each: each if each.spelling == templates.as_text(each.value) else each.as_text())


def tidied(node: Node) -> Node:
    """A mapping of options. One left empty is not set, and one word will do for a list of one."""
    if not isinstance(node.value, dict):
        return node
    tidy = {}
    for field, child in node.value.items():
        if field in ("inputs", "for_each"):
            child = _as_typed(child)
        elif field in ("defaults", "webhook"):
            child = tidied(child)
        elif field == "steps" and isinstance(child.value, dict):
            child = replace(child, value={name: tidied(step) for name, step in child.value.items()})
        elif field in LISTS and not isinstance(child.value, list | dict | None):
            child = replace(child, value=[child])
        if child.value is None and field == "for_each":
            raise child.error("for_each is empty. Give a list, a file, or {from: STEP}.")
        if child.value is not None:
            tidy[field] = child
    return replace(node, value=tidy)


class WorkflowFile:
    """Its paths are relative to its file, or else to the current folder."""

    def __init__(self, definition: Definition) -> None:
        self._root: Node | None = None
        if isinstance(definition, Mapping):
            self.spec, self._folder = WorkflowSpec.parse(definition), Path()
        else:
            self._root, self._folder = tidied(yamlfile.read(path := Path(definition))), path.parent
            if not isinstance(self._root.value, dict):
                raise self._root.error("a workflow is a mapping with `steps`, as in steps: {hello: {run: echo hi}}")
            self.spec = self._root.validate(WorkflowSpec)
            self.spec.name = self.spec.name or re.sub(r"[^\w.-]+", "-", path.stem, flags=re.A).strip(".-")[:100] or None
        with self.locating():
            for name, step in self.spec.steps.items():
                if isinstance(step.for_each, str):
                    with about(f"steps.{name}.for_each"):
                        step.for_each = read_items(self._folder / step.for_each)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Put the file and the line before a refusal, ours or the service's, that begins with a path of fields."""
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(self.located(str(error))) from None

    def located(self, message: str) -> str:
        fields = message.partition(": ")[0].split(".")
        return f"{self._root.at(fields).where}: {message}" if self._root and fields[0] in self._root.value else message

    def answered(self, answer: Mapping[str, Any]) -> dict[str, Any]:
        """The service's answer, with the file and the line before each of its warnings."""
        return {**answer, "warnings": [self.located(each) for each in answer.get("warnings", ())]}

    def give(self, inputs: Mapping[str, Any]) -> None:
        with self.locating():
            check_inputs(inputs, self.spec.inputs, self.spec.stored())
        self.spec.inputs = self.spec.inputs | dict(inputs)

    def check(self, *, keeping: bool = False) -> Checked:
        """A workflow that is kept gets its inputs at each start, unless a schedule starts it."""
        with self.locating():
            if self.spec.schedule:
                with about("schedule"):
                    Calendar.of(self.spec.schedule, time.time())
            return checked(self.spec, None if keeping and not self.spec.schedule else {})

    def settle(self, api: Connection) -> None:
        """For the local service: a `cwd` is a folder of this machine, and commands get the caller's `PATH`."""
        if self.spec.schedule and "tz" not in self.spec.schedule.model_fields_set:
            self.spec.schedule.tz = requests.local_zone()
        plan = self.check(keeping=True).plan
        for name, step in self.spec.steps.items():
            if step.kind in ("run", "ask"):
                with self.locating(), about(f"steps.{name}.cwd" if step.cwd else "defaults.cwd"):
                    self._place(api, step, plan.options(name))

    def _place(self, api: Connection, step: Defaults, options: dict[str, Any]) -> None:
        if api.url:
            return
        if options.get("cwd") and not options.keys() & {"workspace", "volume", "repo", "start_from", "setup"}:
            options["cwd"] = str(self._folder / options["cwd"])
        placed = api.placed(options | {"scratch": True}, local.callers_path())
        for field in ("env", "cwd", "volume"):
            if placed.get(field):
                setattr(step, field, placed[field])
