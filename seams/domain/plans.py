"""What a workflow's definition means: whether it holds together, what each step runs, and when.

Every refusal begins with the place that it is about, as in `steps.test.after: …`, which a file turns into a line.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from typing import TYPE_CHECKING, Any

from seams.domain import templates
from seams.domain.items import MAX_ITEMS
from seams.domain.recipes import Recipe, spec_of, templated_texts
from seams.domain.refusals import about, unknown
from seams.domain.step_outputs import FIELDS, StepOutput
from seams.errors import InvalidInput
from seams.records.files import check_globs
from seams.records.options import BEGINNING, JobSpec, NewTurn
from seams.records.runs import Reason, State
from seams.records.workflows import KINDS, Defaults, Source, Step, WorkflowSpec

if TYPE_CHECKING:
    from seams.domain.conditions import Condition

MAX_INPUT_BYTES = 2**20
MAX_EXTRA_VARIABLES, MAX_EXTRA_VARIABLE = 50, 4096
"""Inputs that a workflow does not declare, such as an alert's, become variables only this far."""

_FLOW = {"after", "if_", "when", "allow_failure"}
_ALLOWED = {
    "run": {*JobSpec.model_fields, "for_each", *_FLOW} - {"name"},
    "ask": {*NewTurn.model_fields, "for_each", "session_key", *_FLOW} - {"name", "images"},
    "approve": {"show", "timeout", "tags", "webhook", *_FLOW},
    "sleep": {"tags", "webhook", *_FLOW},
}


def _own(options: Defaults) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"for_each"})


class Plan:
    def __init__(self, spec: WorkflowSpec) -> None:
        self.spec, self.steps = spec, spec.steps
        self.after: dict[str, list[str]] = {}
        """A step's `after`, and those that it takes files, items or output from, unless they are earlier already."""
        self.when: dict[str, Condition] = {}
        self.outputs: dict[str, list[str]] = {}
        """By step, the steps that its `when` and its templates name."""
        for name, step in spec.steps.items():
            with about(f"steps.{name}"):
                self.outputs[name] = self._read_condition(name, step)
                self.after[name] = list(dict.fromkeys([*self._named(step), *self.outputs[name]]))
        self._sort()
        self._read_templates()
        self.nearest: dict[str, list[str]] = {}
        """Those of a step's `after` that come before none of the others."""
        self._drop_implied()

    def _drop_implied(self) -> None:
        """Sets of steps are bits here, since 200 steps may each name all before them."""
        bit, earlier = {name: 1 << at for at, name in enumerate(self.order)}, dict[str, int]()
        for name in self.order:
            stated = set(self.steps[name].after)
            implied = reduce(or_, (earlier[each] for each in stated), 0)
            after = self.after[name] = [each for each in self.after[name] if each in stated or not bit[each] & implied]
            further = reduce(or_, (earlier[each] for each in after), 0)
            self.nearest[name] = [each for each in after if not bit[each] & further]
            earlier[name] = further | sum(bit[each] for each in self.nearest[name])

    def _sort(self) -> None:
        try:
            self.order = list(TopologicalSorter(self.after).static_order())
        except CycleError as error:
            circle = error.args[1][::-1]
            field = "when" if circle[1] in self.outputs[circle[0]] else "after"
            raise InvalidInput(f"steps.{circle[0]}.{field}: these form a cycle: {' after '.join(circle)}.") from None

    def _read_condition(self, name: str, step: Step) -> list[str]:
        if step.when is None:
            return []
        from seams.domain.conditions import Condition  # jmespath takes a while to import

        with about("when"):
            self.when[name] = Condition(step.when, ["steps", "inputs", "item"])
            for root, *path in self.when[name].paths:
                if root == "item" and step.for_each is None:
                    raise InvalidInput("only a step with for_each has an item.")
                if root == "inputs" and path and self.spec.inputs and path[0] not in self.spec.inputs:
                    raise InvalidInput(unknown("input", path[0], self.spec.inputs))
                if root == "steps" and not (path and path[0] in self.steps):
                    raise InvalidInput(unknown("step", path[0], self.steps) if path else "write steps.NAME.output.")
                if root == "steps" and path[1:] and path[1] not in FIELDS:
                    raise InvalidInput(f"a step has {', '.join(FIELDS)}, and no {path[1]!r:.60}.")
            endings = [state.value for state in State if state.final]
            for path, value in self.when[name].compared:
                if path[:1] == ["steps"] and path[2:] == ["state"] and value not in endings:
                    raise InvalidInput(f"a step ends as one of {', '.join(endings)}, and never as {value!r:.60}.")
        return list(dict.fromkeys(path[1] for path in self.when[name].paths if path[0] == "steps"))

    def _read_templates(self) -> None:
        """Braces that name no step, or one that cannot come first, stay text, as they did in the first release."""
        for name in self.steps:
            named = [each for _, text in templated_texts(self.options(name)) for each in templates.steps_named(text)]
            later = {name, *self.following([name])} if named else set()
            if usable := [each for each in named if each in self.steps and each not in later]:
                self.outputs[name] = list(dict.fromkeys([*self.outputs[name], *usable]))
                self.after[name] = list(dict.fromkeys([*self.after[name], *usable]))
                self._sort()

    def trigger_condition(self) -> "Condition | None":
        if not (self.spec.trigger and self.spec.trigger.when):
            return None
        from seams.domain.conditions import Condition

        with about("trigger.when"):
            return Condition(self.spec.trigger.when, ["event", "inputs"])

    def stored(self) -> dict[str, Any]:
        """The first release would not fill outputs in. It cannot read a definition with an `x-` key, and leaves it."""
        return self.spec.stored() | ({"x-seams": "outputs"} if any(self.outputs.values()) else {})

    def _named(self, step: Step) -> list[str]:
        if sum(getattr(step, kind) is not None for kind in KINDS) != 1:
            raise InvalidInput("give exactly one of run, ask, approve and sleep.")
        # A fetch may also name a run outside the workflow, such as an upload.
        fetched = [each for each in step.fetch if each in self.steps or not each.startswith("run_")]
        source = [step.for_each.from_] if isinstance(step.for_each, Source) else []
        copied = [each for each in [step.start_from] if each and (each in self.steps or not each.startswith("run_"))]
        named = {"after": step.after, "fetch": fetched, "for_each": source, "start_from": copied, "show": step.show}
        for field, names in named.items():
            for name in names:
                if name not in self.steps:
                    raise InvalidInput(f"{field}: {unknown('step', name, self.steps)}")
        return list(dict.fromkeys(name for names in named.values() for name in names))

    def options(self, name: str) -> dict[str, Any]:
        """A step's own options over the defaults, with nothing filled in. A gate takes no defaults."""
        step = self.steps[name]
        own, suited = _own(step), _ALLOWED[step.kind] if step.kind in ("run", "ask") else ()
        defaults = {field: value for field, value in _own(self.spec.defaults).items() if field in suited}
        if step.placed or (step.prefilled and self.spec.defaults.placed):
            defaults = {field: value for field, value in defaults.items() if field not in ("workspace", "cwd")}
        if step.placed or (step.kind == "run" and not (step.prefilled or self.spec.defaults.prefilled)):
            defaults = {field: value for field, value in defaults.items() if field not in BEGINNING}
        if "network" in own:
            defaults.pop("hosts", None)
        merged = {field: defaults[field] | own[field] for field in ("env", "labels") if field in defaults.keys() & own}
        options = defaults | own | merged
        return {
            field: value for field, value in options.items() if field not in ("after", "if", "when", "allow_failure")
        }

    def read_by(self, name: str) -> list[str]:
        """The steps whose output this one takes for data: as its items, by name, or from `$SEAMS_RESULTS`."""
        step = self.steps[name]
        fanned = [each for each in self.after[name] if self.steps[each].for_each is not None]
        results = fanned if fanned and "SEAMS_RESULTS" in str(self.options(name)) else []
        source = [step.for_each.from_] if isinstance(step.for_each, Source) else []
        return [*source, *self.outputs[name], *results]

    @cached_property
    def read(self) -> set[str]:
        """The steps of which the ledger needs all the output."""
        sources = {step.for_each.from_ for step in self.steps.values() if isinstance(step.for_each, Source)}
        return sources.union(*self.outputs.values())

    @cached_property
    def named(self) -> set[str | None]:
        """The steps whose folder a later one starts from, or whose changes it shows."""
        return {each for step in self.steps.values() for each in (step.start_from, *step.show)}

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
        self.trigger_condition()
        if (source := self.spec.defaults.start_from) in self.steps:
            raise InvalidInput(f"defaults.start_from: {source!r} would wait for itself. Put it in each step.")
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
        if step.start_from in self.steps:
            self._check_start(step.start_from)
        if gates := [each for each in step.show if self.steps[each].kind not in ("run", "ask")]:
            raise InvalidInput(f"show: the step {gates[0]!r} has nothing to show. Name a step of run or ask.")
        options = self.options(name)
        check_globs(options.get("save", ()))
        for field in ("run", "check", "setup"):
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
            spec_of(name, options)

    def _check_start(self, source: str) -> None:
        step, options = self.steps[source], self.options(source)
        if step.for_each is not None or step.kind not in ("run", "ask"):
            raise InvalidInput("start_from: a folder comes from a step of run or ask that has no for_each itself.")
        if options.get("workspace") or options.get("cwd", "").startswith("/"):
            raise InvalidInput(f"start_from: the step {source!r} works in a folder of yours, which is never copied.")

    def inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        inputs = self.spec.inputs | {name: value for name, value in given.items() if value is not None}
        for name in self.spec.inputs:
            if inputs[name] is None:
                raise InvalidInput(f"inputs.{name}: it has no default. Give it, as with --input {name}=VALUE.")
        if len(json.dumps(inputs)) > MAX_INPUT_BYTES:
            raise InvalidInput(f"inputs: the limit is {MAX_INPUT_BYTES >> 20} MiB in all.")
        return inputs

    def recipe(self, name: str, inputs: Mapping[str, Any], outputs: Mapping[str, StepOutput] | None = None) -> Recipe:
        """Without `outputs`, what names a step is left as it is."""
        texts = {each: templates.as_text(value) for each, value in inputs.items()}
        extra = [each for each, text in texts.items() if len(each + text) <= MAX_EXTRA_VARIABLE and "\0" not in text]
        passed = [*extra[:MAX_EXTRA_VARIABLES], *self.spec.inputs]
        variables = {templates.variable("INPUT", each): texts[each] for each in passed}
        when = self.when.get(name) if outputs is not None or not self.outputs[name] else None
        fans_out = self.steps[name].for_each is not None
        return Recipe(name, self.options(name), inputs, variables, fans_out, when, outputs or {})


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
    if step.if_ != "always" and earlier and all(each.reason == Reason.WHEN for each in earlier):
        return State.SKIPPED, Reason.WHEN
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
            limits[name] = {
                each
                for each in recipe.options.get("limits", ())
                if not (templates.placeholders(each) or templates.steps_named(each))
            }
            if isinstance(step.for_each, list) and len(step.for_each) > MAX_ITEMS:
                recipe.check(step.for_each)
            open_ended |= {path[0] for path in recipe.when.paths} if recipe.when else set()
            # What a `when` may turn down, on the output of a step, is checked once that is known.
            if (given is not None or "inputs" not in open_ended) and (recipe.when or not step.when):
                listed = [None] if step.for_each is None else step.for_each if isinstance(step.for_each, list) else []
                limits[name] |= recipe.check(listed)
    return Checked(plan, inputs, limits)
