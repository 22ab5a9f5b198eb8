"""What a workflow's definition means: whether it holds together, what each step runs, and when.

Every refusal begins with the place that it is about, as in `steps.test.after: …`, which a file turns into a line.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from seams.domain import templates
from seams.domain.items import MAX_ITEMS
from seams.errors import InvalidInput
from seams.records.files import check_globs
from seams.records.options import JobSpec, NewTurn
from seams.records.runs import Reason, State
from seams.records.workflows import KINDS, Defaults, Source, Step, WorkflowSpec

MAX_INPUT_BYTES = 2**20
MAX_EXPANDED_BYTES = 256 * 2**20
"""Of the options of all the runs of one step."""
MAX_EXTRA_VARIABLES, MAX_EXTRA_VARIABLE = 50, 4096
"""Inputs that a workflow does not declare, such as an alert's, become variables only this far."""

_FLOW = {"after", "if_", "allow_failure"}
_ALLOWED = {
    "run": {*JobSpec.model_fields, "for_each", *_FLOW} - {"name"},
    "ask": {*NewTurn.model_fields, "for_each", "session_key", *_FLOW} - {"name", "images"},
    "approve": {"timeout", "tags", "webhook", *_FLOW},
    "sleep": {"tags", "webhook", *_FLOW},
}
_TEMPLATED = ("ask", "approve", "session_key", "env", "limits", "tags")


@contextmanager
def about(place: str) -> Iterator[None]:
    """Put `place` before a refusal, as a part of the path of fields with which that may begin."""
    try:
        yield
    except InvalidInput as error:
        field = str(error).partition(": ")[0]
        raise InvalidInput(f"{place}{'.' if field.replace('.', '_').isidentifier() else ': '}{error}") from None


def unknown(noun: str, name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, names := list(known), n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else f"The {noun}s are: {', '.join(names) or 'none':.300}."
    return f"there is no {noun} {name!r:.110}. {remedy}"


def _own(options: Defaults) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"for_each"})


def templated_texts(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for field in _TEMPLATED:
        value = options.get(field, [])
        for text in [value] if isinstance(value, str) else value.values() if isinstance(value, dict) else value:
            yield field, text


class Plan:
    def __init__(self, spec: WorkflowSpec) -> None:
        self.spec, self.steps = spec, spec.steps
        self.after: dict[str, list[str]] = {}
        """A step's `after`, and the steps that it takes files or items from if those are not earlier already."""
        for name, step in spec.steps.items():
            with about(f"steps.{name}"):
                self.after[name] = self._named(step)
        try:
            self.order = list(TopologicalSorter(self.after).static_order())
        except CycleError as error:
            circle = error.args[1][::-1]
            raise InvalidInput(f"steps.{circle[0]}.after: these form a cycle: {' after '.join(circle)}.") from None
        earlier: dict[str, set[str]] = {}
        for name in self.order:
            stated = self.steps[name].after
            implied = {each for step in stated for each in earlier[step]}
            self.after[name] = [each for each in self.after[name] if each in stated or each not in implied]
            earlier[name] = {each for step in self.after[name] for each in (step, *earlier[step])}

    def _named(self, step: Step) -> list[str]:
        if sum(getattr(step, kind) is not None for kind in KINDS) != 1:
            raise InvalidInput("give exactly one of run, ask, approve and sleep.")
        # A fetch may also name a run outside the workflow, such as an upload.
        fetched = [each for each in step.fetch if each in self.steps or not each.startswith("run_")]
        source = [step.for_each.from_] if isinstance(step.for_each, Source) else []
        for field, names in (("after", step.after), ("fetch", fetched), ("for_each", source)):
            for name in names:
                if name not in self.steps:
                    raise InvalidInput(f"{field}: {unknown('step', name, self.steps)}")
        return list(dict.fromkeys([*step.after, *fetched, *source]))

    def options(self, name: str) -> dict[str, Any]:
        """A step's own options over the defaults, with nothing filled in. A gate takes no defaults."""
        step = self.steps[name]
        own, suited = _own(step), _ALLOWED[step.kind] if step.kind in ("run", "ask") else ()
        defaults = {field: value for field, value in _own(self.spec.defaults).items() if field in suited}
        if step.placed:
            defaults = {field: value for field, value in defaults.items() if field not in ("workspace", "cwd")}
        merged = {field: defaults[field] | own[field] for field in ("env", "labels") if field in defaults.keys() & own}
        options = defaults | own | merged
        return {field: value for field, value in options.items() if field not in ("after", "if", "allow_failure")}

    def read_by(self, name: str) -> list[str]:
        """The steps whose output this one takes for data: as its items, or from `$SEAMS_RESULTS`."""
        step = self.steps[name]
        fanned = [each for each in self.after[name] if self.steps[each].for_each is not None]
        results = fanned if fanned and "SEAMS_RESULTS" in str(self.options(name)) else []
        return [step.for_each.from_, *results] if isinstance(step.for_each, Source) else results

    def following(self, names: Iterable[str]) -> set[str]:
        """The steps that come after any of these, however far."""
        given, found = set(names), set[str]()
        for name in self.order:
            if any(each in given or each in found for each in self.after[name]):
                found.add(name)
        return found

    def check(self) -> None:
        """Refuse all that is wrong whatever the inputs."""
        if stray := self.spec.defaults.model_fields_set & {"name", "after"}:
            raise InvalidInput(f"defaults.{min(stray)}: unknown field")
        if local := [each for each in self.spec.defaults.fetch if each in self.steps]:
            raise InvalidInput(f"defaults.fetch: {local[0]!r} would wait for itself. Put the fetch in each step.")
        variables: dict[str, str] = {}
        for name in self.spec.inputs:
            if (other := variables.setdefault(variable := templates.variable("INPUT", name), name)) != name:
                raise InvalidInput(f"inputs.{name}: it and {other!r} would both be ${variable}. Rename one.")
        for name, step in self.steps.items():
            with about(f"steps.{name}"):
                self._check_step(name, step)

    def _check_step(self, name: str, step: Step) -> None:
        if stray := step.model_fields_set - _ALLOWED[step.kind] - set(KINDS):
            raise InvalidInput(f"{min(stray)}: a step of {step.kind} has no such option.")
        if step.if_ == "failure" and not self.after[name]:
            raise InvalidInput("if: it is judged over `after`, so name the steps that may fail there.")
        if isinstance(step.for_each, str):
            raise InvalidInput("for_each: the service cannot read a file. Send its items, or use `seams workflow`.")
        if isinstance(step.for_each, Source):
            source = self.steps[step.for_each.from_]
            if source.for_each is not None or source.kind not in ("run", "ask"):
                raise InvalidInput("for_each: items come from a step of run or ask that has no for_each itself.")
        if bare := [each for each in step.fetch if each in self.steps and not self.options(each).get("save")]:
            raise InvalidInput(f"fetch: the step {bare[0]!r} keeps no files. Give it a `save`.")
        options = self.options(name)
        check_globs(options.get("save", ()))
        for field in ("run", "check"):
            if templates.placeholders(json.dumps(options.get(field))):
                raise InvalidInput(f'{field}: nothing is spliced into a command. Use "$INPUT_NAME" or "$ITEM".')
        for field, text in templated_texts(options):
            for root, *path in templates.placeholders(text):
                if root not in ("inputs", "item"):
                    raise InvalidInput(f"{field}: write {{{{ inputs.NAME }}}} or {{{{ item }}}}.")
                if root == "item" and step.for_each is None:
                    raise InvalidInput(f"{field}: only a step with for_each has an item.")
                if root == "inputs" and path and self.spec.inputs and path[0] not in self.spec.inputs:
                    raise InvalidInput(f"{field}: {unknown('input', path[0], self.spec.inputs)}")
        if step.kind in ("run", "ask"):
            _spec_of(name, options)

    def inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        inputs = self.spec.inputs | {name: value for name, value in given.items() if value is not None}
        for name in self.spec.inputs:
            if inputs[name] is None:
                raise InvalidInput(f"inputs.{name}: it has no default. Give it, as with --input {name}=VALUE.")
        if len(json.dumps(inputs)) > MAX_INPUT_BYTES:
            raise InvalidInput(f"inputs: the limit is {MAX_INPUT_BYTES >> 20} MiB in all.")
        return inputs

    def recipe(self, name: str, inputs: Mapping[str, Any]) -> "Recipe":
        texts = {each: templates.as_text(value) for each, value in inputs.items()}
        extra = [each for each, text in texts.items() if len(each + text) <= MAX_EXTRA_VARIABLE and "\0" not in text]
        passed = [*extra[:MAX_EXTRA_VARIABLES], *self.spec.inputs]
        variables = {templates.variable("INPUT", each): texts[each] for each in passed}
        return Recipe(name, self.options(name), inputs, variables, self.steps[name].for_each is not None)


def _spec_of(name: str, options: Mapping[str, Any]) -> JobSpec | NewTurn:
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

    def fill(self, field: str, item: Any = None) -> Any:
        value, values = self.options.get(field), {"inputs": self.inputs, "item": item}
        with about(field):
            if isinstance(value, dict):
                return {name: templates.render(text, values) for name, text in value.items()}
            if isinstance(value, list):
                return [templates.render(text, values) for text in value]
            return value and templates.render(value, values)

    def spec(self, item: Any = None) -> JobSpec | NewTurn:
        filled = {field: self.fill(field, item) for field in _TEMPLATED if field in self.options}
        env = {**self.variables, **(templates.item_variables(item) if self.fans_out else {}), **filled.get("env", {})}
        return _spec_of(self.name, {**self.options, **filled, "env": env})

    def check(self, items: Sequence[Any] = (None,)) -> set[str]:
        """Refuse what cannot be filled in, and return the names of the limits that its runs count against."""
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
                spec = self.spec(item)
            except InvalidInput as error:
                raise InvalidInput(f"{error} (item {number})" if self.fans_out else str(error)) from None
            if (room := room - len(getattr(spec, "text", "")) - sum(map(len, spec.env.values()))) < 0:
                raise InvalidInput(f"for_each: its runs would take over {MAX_EXPANDED_BYTES >> 20} MiB. Use `fetch`.")
            limits.update(spec.limits)
        return limits


@dataclass(frozen=True)
class Outcome:
    """How a step ended."""

    step: Step
    state: State
    reason: str | None

    @property
    def failed(self) -> bool:
        return self.state in (State.FAILED, State.CANCELLED)

    @property
    def satisfies(self) -> bool:
        """`allow_failure` excuses work that was tried. It opens no gate, and hides no failure further up."""
        tried = self.state is State.FAILED and self.reason != Reason.DEPENDENCY and self.step.kind != "approve"
        return not self.failed or (self.step.allow_failure and tried)


def verdict(step: Step, earlier: Sequence[Outcome]) -> tuple[State, Reason] | None:
    """How a step ends without running, or None if it runs.

    One that lacks what it needs fails and is not skipped, since a skipped step would let those after it go ahead.
    """
    if step.if_ == "failure" and not any(each.failed for each in earlier):
        return State.SKIPPED, Reason.CONDITION
    if step.if_ == "success" and not all(each.satisfies for each in earlier):
        return State.FAILED, Reason.DEPENDENCY
    return None


@dataclass(frozen=True)
class Checked:
    """A workflow in which nothing is wrong, as far as can be told without the ledger."""

    plan: Plan
    inputs: dict[str, Any]
    limits: dict[str, set[str]]
    """By step, the names that must be those of limits."""


def checked(spec: WorkflowSpec, given: Mapping[str, Any] | None) -> Checked:
    """Without inputs, it is being kept, and what depends on them is left for each start."""
    (plan := Plan(spec)).check()
    inputs, limits = spec.inputs if given is None else plan.inputs(given), {}
    for name, step in spec.steps.items():
        with about(f"steps.{name}"):
            recipe = plan.recipe(name, inputs)
            open_ended = {
                path[0] for _, text in templated_texts(recipe.options) for path in templates.placeholders(text)
            }
            limits[name] = {each for each in recipe.options.get("limits", ()) if not templates.placeholders(each)}
            if isinstance(step.for_each, list) and len(step.for_each) > MAX_ITEMS:
                recipe.check(step.for_each)
            if given is not None or "inputs" not in open_ended:
                listed = [None] if step.for_each is None else step.for_each if isinstance(step.for_each, list) else []
                limits[name] |= recipe.check(listed)
    return Checked(plan, inputs, limits)
