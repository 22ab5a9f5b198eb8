"""A workflow, as users state it and as the API shows it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, Field, StringConstraints, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from seams.records.base import FilePath, Line, Name, Record, Request
from seams.records.durations import Duration
from seams.records.files import KeptFile
from seams.records.ids import RunId, ScheduleId
from seams.records.options import RunOptions, SecretName
from seams.records.resources import Cpus, Gpus, Memory
from seams.records.runs import State
from seams.records.schedules import Recurrence
from seams.records.webhooks import Webhook

MAX_STEPS = 200
MAX_SHOWN = 20
"""Runs, in one approval."""
LISTS = frozenset({"after", "fetch", "show", "save", "secrets", "hosts", "limits", "tags", "attach", "retry_on", "on"})
"""In a file, one word will do for any of these."""

StepName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]*$", max_length=100)]
StepKind = Literal["run", "ask", "approve", "sleep"]
Sender = Literal["github", "gitlab", "standard"]
Condition = Literal["success", "failure", "always"]
KINDS: tuple[StepKind, ...] = ("run", "ask", "approve", "sleep")


class Source(Request):
    from_: StepName = Field(alias="from")
    """An earlier step, whose output is a JSON array, JSON Lines, or an item a line."""


class Defaults(RunOptions):
    """The options of jobs and of turns. Each step takes those that suit its kind."""

    name: SkipJsonSchema[Line | None] = None
    after: SkipJsonSchema[list[Line]] = []
    shell: Name | None = None
    provider: Name | None = None
    retries: int | None = Field(default=None, ge=0, le=100)
    retry_on: list[Literal["exit", "timeout", "lost"]] | None = None
    strict: bool | None = None
    """A script stops at its first command that fails, also within a pipeline."""
    cpus: Cpus | None = None
    memory: Memory | None = None
    gpus: Gpus | None = None
    agent: Name | None = None
    attach: list[Line] = []
    output_schema: dict[str, Any] | None = None
    check: FilePath | None = None


class Step(Defaults):
    """One of `run`, `ask`, `approve` and `sleep`, with a run's options."""

    run: str | list[str] | None = None
    """A shell line, or an argv. Inputs and items reach it as $INPUT_NAME, $ITEM and $ITEM_FIELD."""
    ask: str | None = None
    """A message for an agent, which may hold {{ inputs.name }} and {{ item }}."""
    approve: str | None = Field(default=None, min_length=1, max_length=10_000)
    """A question for a person."""
    show: list[StepName] = Field(default=[], max_length=MAX_SHOWN)
    """For `approve`: the steps whose answers or output, and whose diffs, the person is shown."""
    sleep: Duration | None = None
    after: list[Line] = Field(default=[], max_length=MAX_STEPS)
    """The steps that must end first."""
    if_: Condition = Field(default="success", alias="if")
    """Judged over `after`."""
    when: str | None = Field(default=None, min_length=1, max_length=1000)
    """A JMESPath condition over `steps`, `inputs` and `item`, such as steps.triage.output.severity == 'high'."""
    allow_failure: bool = False
    for_each: list[Any] | str | Source | None = None
    """The items, a file of them (lines, .jsonl, .json or .csv), or {from: STEP}."""
    session_key: str | None = Field(default=None, min_length=1, max_length=500)
    """Steps with the same key, in any run of any workflow, talk to the same session."""

    @field_validator("for_each", mode="before")
    @classmethod
    def _one_complaint(cls, value: Any) -> Any:
        """Pydantic would otherwise say why the value is none of the three."""
        if isinstance(value, dict) and (value.keys() != {"from"} or not isinstance(value["from"], str)):
            raise ValueError("give a list, a file, or {from: STEP}")
        return value

    @property
    def kind(self) -> StepKind:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)


class Trigger(Request):
    """Lets signed deliveries to `POST /triggers/NAME` start the workflow, with their body as its inputs."""

    verify: Sender
    secret: SecretName
    """The name of a secret that the API holds."""
    when: str | None = Field(default=None, min_length=1, max_length=1000)
    """A JMESPath condition over `event` and `inputs`. A delivery for which it does not hold starts nothing."""


class Ignored(Record):
    ignored: str
    """Why the delivery has started nothing."""


class WorkflowSpec(Request):
    name: Name | None = None
    description: str | None = Field(default=None, max_length=2000)
    schedule: Recurrence | None = None
    """It takes effect when the workflow is kept, with `seams workflow apply`."""
    trigger: Trigger | None = None
    """So does this."""
    inputs: dict[str, Any] = {}
    """Each with its default. One whose default is null must be given."""
    defaults: Defaults = Field(default_factory=Defaults)
    steps: dict[StepName, Step] = Field(min_length=1, max_length=MAX_STEPS)
    tags: list[Line] = Field(default=[], max_length=32)
    timeout: Duration | None = None
    """For the whole workflow."""
    webhook: Webhook | None = None
    """For the workflow's end, and for the approvals of all its steps."""

    @model_validator(mode="before")
    @classmethod
    def _without_extensions(cls, value: Any) -> Any:
        """As in Compose, a key that begins with `x-` is the author's own, usually to hold anchors."""
        if isinstance(value, Mapping):
            return {key: each for key, each in value.items() if not str(key).startswith("x-")}
        return value

    def stored(self) -> dict[str, Any]:
        """What was said, also where it is a default: a step's `priority: 0` overrides the workflow's."""
        return self.model_dump(mode="json", exclude_unset=True)

    def webhooks(self) -> list[Webhook | None]:
        return [self.webhook, self.defaults.webhook, *(step.webhook for step in self.steps.values())]


def file_schema() -> dict[str, Any]:
    """The JSON Schema of a workflow's file, for editors."""
    schema = WorkflowSpec.model_json_schema()
    definitions = schema["$defs"]
    schema["patternProperties"] = {"^x-": {}}
    definitions["Step"]["oneOf"] = [{"required": [kind]} for kind in KINDS]
    for options in (definitions["Step"], definitions["Defaults"]):
        # In a file, a number or a boolean counts as the text that was typed.
        options["properties"]["env"]["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    for options in (schema, definitions["Step"], definitions["Defaults"], definitions["Webhook"]):
        for field in LISTS & options["properties"].keys():
            listed = options["properties"][field]
            options["properties"][field] = {"anyOf": [listed, listed.get("anyOf", [listed])[0]["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A Seams workflow"}


class StepProgress(Record):
    name: str
    kind: StepKind
    after: list[str] = []
    if_: Condition = Field(default="success", alias="if")
    when: str | None = None
    state: State
    reason: str | None = None
    error: str | None = None
    run_id: RunId | None = None
    """Null for a fan-out."""
    counts: dict[State, int] = {}
    """Its runs, by state."""
    for_each: bool = False
    allow_failure: bool = False


class Inputs(Record):
    inputs: dict[str, Any]
    """As the run got them, with the defaults filled in."""


class StepFile(KeptFile):
    run_id: RunId
    step: str | None = None
    """The name of that run."""
    item: Any = None


class Workflow(Record):
    """One that is kept by name."""

    name: str
    description: str | None = None
    inputs: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    steps: dict[str, dict[str, Any]]
    """As they were given, less `env` and the paths of webhooks, and with a list of items as its length."""
    trigger: dict[str, Any] | None = None
    schedule_id: ScheduleId | None = None
    next: list[AwareDatetime] = []
    """When its schedule will start it."""
    created_at: AwareDatetime
    updated_at: AwareDatetime
    change: Literal["created", "updated", "unchanged"] | None = None
    """Only in the answer to a PUT."""
    warnings: list[str] = []
    """Where it may not do what it seems to say. A list of workflows leaves them out."""
