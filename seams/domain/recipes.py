"""A step's options with its inputs, its item and the outputs of other steps filled in."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from seams.domain import templates
from seams.domain.items import MAX_ITEMS
from seams.domain.refusals import about
from seams.domain.step_outputs import StepOutput
from seams.errors import InvalidInput
from seams.records.options import JobSpec, NewTurn
from seams.records.workflows import Defaults

if TYPE_CHECKING:
    from seams.domain.conditions import Condition

MAX_EXPANDED_BYTES = 256 * 2**20
"""Of the options of all the runs of one step."""

_TEMPLATED = ("ask", "approve", "session_key", "env", "limits", "tags", "repo", "ref")


def templated_texts(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for field in _TEMPLATED:
        value = options.get(field, [])
        for text in [value] if isinstance(value, str) else value.values() if isinstance(value, dict) else value:
            yield field, text


def spec_of(name: str, options: Mapping[str, Any]) -> JobSpec | NewTurn:
    model, ours, theirs = (JobSpec, "run", "command") if "run" in options else (NewTurn, "ask", "text")
    fields = {field: value for field, value in options.items() if field not in (ours, "session_key")}
    try:
        return model.parse(fields | {theirs: options[ours], "name": name})
    except InvalidInput as error:
        raise InvalidInput(str(error).replace(f"{theirs}: ", f"{ours}: ", 1)) from None


@dataclass(frozen=True)
class Recipe:
    """A step with its inputs, which lacks only an item."""

    name: str
    options: Mapping[str, Any]
    inputs: Mapping[str, Any]
    variables: Mapping[str, str]
    fans_out: bool
    when: "Condition | None"
    outputs: Mapping[str, StepOutput]

    @property
    def judges_items(self) -> bool:
        return self.when is not None and any(path[0] == "item" for path in self.when.paths)

    def wanted(self, item: Any = None) -> bool:
        with about("when"):
            return self.when is None or self.when.holds(self._values(item))

    def _values(self, item: Any) -> dict[str, Any]:
        steps = {name: output.fields() for name, output in self.outputs.items()}
        return {"inputs": self.inputs, "item": item, "steps": steps}

    def fill(self, field: str, item: Any = None) -> Any:
        value, values = self.options.get(field), self._values(item)
        printed = {name: output.text for name, output in self.outputs.items()}
        with about(field):
            if isinstance(value, dict):
                return {name: templates.render(text, values, printed) for name, text in value.items()}
            if isinstance(value, list):
                return [templates.render(text, values, printed) for text in value]
            return value and templates.render(value, values, printed)

    def spec(self, item: Any = None) -> JobSpec | NewTurn:
        filled = {field: self.fill(field, item) for field in _TEMPLATED if field in self.options}
        env = {**self.variables, **(templates.item_variables(item) if self.fans_out else {}), **filled.get("env", {})}
        return spec_of(self.name, {**self.options, **filled, "env": env})

    def check(self, items: Sequence[Any] = (None,)) -> set[str]:
        """Refuse what cannot be filled in, and return the names of the limits that its runs count against."""
        if not self.judges_items and not self.wanted():
            return set()
        if "run" not in self.options and "ask" not in self.options:
            self.fill("approve")
            Defaults.parse({"tags": self.fill("tags") or []})
            return set()
        if len(items) > MAX_ITEMS:
            raise InvalidInput(f"for_each: there are {len(items):,} items, and the limit is {MAX_ITEMS:,}. Split them.")
        limits: set[str] = set()
        room = MAX_EXPANDED_BYTES - len(json.dumps(self.options)) * len(items)
        for number, item in enumerate(items, 1):
            try:
                if not self.wanted(item):
                    continue
                spec = self.spec(item)
            except InvalidInput as error:
                raise InvalidInput(f"{error} (item {number})" if self.fans_out else str(error)) from None
            if (room := room - len(getattr(spec, "text", "")) - sum(map(len, spec.env.values()))) < 0:
                raise InvalidInput(f"for_each: its runs would take over {MAX_EXPANDED_BYTES >> 20} MiB. Use `fetch`.")
            limits.update(each for each in spec.limits if not templates.steps_named(each))
        return limits
