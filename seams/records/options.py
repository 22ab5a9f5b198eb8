"""The options of a run: one vocabulary for flags, the API, the client and workflow steps."""

import json
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from seams.records.base import FilePath, Line, Name, Request, fresh, without_nul
from seams.records.durations import Duration
from seams.records.files import SaveGlob
from seams.records.functions import FunctionCall
from seams.records.hosts import check_hosts
from seams.records.images import MAX_IMAGES, ImageSpec
from seams.records.repositories import check_ref, check_repo
from seams.records.resources import Cpus, Gpus, Memory, Resources
from seams.records.webhooks import Webhook, receiver_of

# Linux refuses a single argument or variable of 128 KiB or more.
MAX_ARGUMENT_BYTES = 120 * 1024
MAX_COMMAND_BYTES = 512 * 1024
MAX_ENV_BYTES = 512 * 1024
MAX_PROMPT_CHARACTERS = 1_000_000
MAX_SCHEMA_BYTES = 64 * 1024

SPEC_VERSION = 1

_STRICT = {
    "bash": "set -eo pipefail; ",
    "pwsh": "$ErrorActionPreference = 'Stop'; $PSNativeCommandUseErrorActionPreference = $true; ",
}

SecretName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=100)]
Hosts = Annotated[list[str], AfterValidator(check_hosts)]


class SandboxMode(StrEnum):
    """From the most confined to the least."""

    READ_ONLY = "read-only"
    WORKSPACE_WRITE = "workspace-write"
    FULL_ACCESS = "full-access"

    def within(self, bound: "SandboxMode | None") -> "SandboxMode":
        """This mode, or `bound` where that allows less."""
        return min(self, bound or self, key=list(SandboxMode).index)


def _check_sizes(parts: list[str], limit: int, remedy: str) -> None:
    sizes = [len(without_nul(part).encode()) for part in parts]
    if max(sizes, default=0) > MAX_ARGUMENT_BYTES or sum(sizes) > limit:
        raise ValueError(f"the limit is {MAX_ARGUMENT_BYTES // 1024} KiB apiece, {limit // 1024} KiB in all. {remedy}")


class Place(Request):
    """Where work happens."""

    cwd: FilePath | None = None
    """Relative to the workspace, or absolute on a volume."""
    workspace: Name | None = None
    volume: Name | None = None

    @field_validator("cwd")
    @classmethod
    def _stays_inside(cls, cwd: str | None) -> str | None:
        if cwd and not cwd.startswith("/") and ".." in PurePosixPath(cwd).parts:
            raise ValueError("a relative cwd cannot leave the workspace. Drop the '..', or give an absolute path.")
        return cwd

    @property
    def placed(self) -> bool:
        """Whether it names a folder. A relative `cwd` alone does not."""
        return bool(self.workspace or (self.cwd or "").startswith("/"))

    @model_validator(mode="after")
    def _one_root(self) -> Self:
        if self.workspace and self.cwd and self.cwd.startswith("/"):
            raise ValueError("With a workspace, cwd is relative to it. Drop the workspace, or the leading '/'.")
        return self


BEGINNING = frozenset({"repo", "ref", "repo_secret", "setup", "start_from"})


class Beginning(Place):
    """What a folder of the run's own begins as."""

    repo: FilePath | None = None
    """A git repository to begin in a clone of. With `start_from`, it is only the folder's `origin`."""
    ref: Line | None = None
    """A branch, a tag or a commit of `repo`. By default, its default branch."""
    repo_secret: SecretName | None = None
    """The secret that opens `repo`: a token, USER:PASSWORD, or an SSH key. The run never sees it."""
    setup: FilePath | None = None
    """A command that runs after each clone, `start_from` or move."""
    start_from: Line | None = None
    """A run, or in a workflow a step, to begin in a copy of whose folder."""

    @property
    def prefilled(self) -> bool:
        return bool(self.repo or self.start_from)

    @property
    def clones(self) -> bool:
        return bool(self.repo and not self.start_from)

    def _check_beginning(self, placed: bool) -> Self:
        """Not a validator here, since a step may take some of these from its workflow's defaults."""
        if not self.repo and (self.ref or self.repo_secret):
            raise ValueError(f"{'ref' if self.ref else 'repo_secret'}: it needs a repo.")
        if placed and (self.prefilled or self.setup):
            option = "start_from" if self.start_from else "repo" if self.repo else "setup"
            raise ValueError(f"{option}: it needs a folder of the run's own. Drop the workspace, or the absolute cwd.")
        for text, check in ((self.repo, check_repo), (self.ref, check_ref)):
            if text and "{{" not in text:  # a workflow has yet to fill that in, and the worker checks again
                check(text)
        return self


class RunOptions(Beginning):
    name: Line | None = None
    tags: list[Line] = fresh([], max_length=32)
    env: dict[str, str] = fresh({}, max_length=2000)
    """Variables. Their values are never shown again."""
    secrets: list[SecretName] = fresh([], max_length=32)
    labels: dict[Name, Line] = fresh({}, max_length=16)
    sandbox: SandboxMode | None = None
    network: bool | None = None
    """Off by default when confined."""
    hosts: Hosts | None = None
    """In place of `network`, all that it may reach: docs.example.org, *.example.net, localhost:8080."""
    timeout: Duration | None = None
    """For one attempt."""
    start_timeout: Duration | None = None
    """For getting started at all."""
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    limits: list[Line] = fresh([], max_length=8)
    after: list[Line] = fresh([], max_length=1000)
    """Runs that must succeed first."""
    save: list[SaveGlob] = fresh([], max_length=100)
    """Globs of the files to keep at the end."""
    fetch: list[Line] = fresh([], max_length=100)
    """Runs whose kept files to lay out first. In a workflow, steps."""
    webhook: Webhook | None = None

    @field_validator("env")
    @classmethod
    def _usable_variables(cls, env: dict[str, str]) -> dict[str, str]:
        if any(not name or "=" in name for name in env):
            raise ValueError("a variable's name cannot be empty or hold '='")
        _check_sizes([f"{name}={value}" for name, value in env.items()], MAX_ENV_BYTES, "Put large values in a file.")
        return env

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True) | {"version": SPEC_VERSION}

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Self:
        return cls.parse({name: value for name, value in stored.items() if name != "version"})

    def inherited(self) -> dict[str, Any]:
        """The options that pass from a turn to the work that its agent starts."""
        passed = {"cwd", "workspace", "volume", "env", "secrets", "labels", "sandbox", "network", "priority", "limits"}
        return self.model_dump(include=passed if self.hosts is None else {*passed, "hosts"})


class JobSpec(RunOptions):
    command: str | list[str]
    """A string is a shell line, an array an argv."""
    shell: Name = "bash"
    provider: Name | None = None
    retries: int = Field(default=0, ge=0, le=100)
    retry_on: list[Literal["exit", "timeout", "lost"]] = fresh(["exit", "timeout", "lost"], max_length=3)
    strict: bool = False
    """A script stops at its first command that fails, also within a pipeline."""
    cpus: Cpus | None = None
    """How many of its worker's processors are set aside for it."""
    memory: Memory | None = None
    """It is set aside, and the job is ended if it uses more."""
    gpus: Gpus = 0
    """How many it has to itself, in CUDA_VISIBLE_DEVICES."""
    function: FunctionCall | None = None
    """It makes the job a task: this Python function runs, and `command` only names it."""

    @field_validator("command")
    @classmethod
    def _runnable(cls, command: str | list[str]) -> str | list[str]:
        parts = [command] if isinstance(command, str) else command
        if not parts or not parts[0].strip():
            raise ValueError("it is empty")
        _check_sizes(parts, MAX_COMMAND_BYTES, "Put a long script in a file.")
        return command

    @model_validator(mode="after")
    def _can_be_strict(self) -> Self:
        if self.strict and isinstance(self.command, str) and self.shell not in _STRICT:
            raise ValueError(f"strict: only {' and '.join(_STRICT)} have it. Give this command `strict: false`.")
        return self

    @model_validator(mode="after")
    def _can_begin(self) -> Self:
        if self.setup and not self.prefilled:
            raise ValueError("setup: a job runs it only after repo or start_from. Put it in the command.")
        return self._check_beginning(self.placed)

    @property
    def resources(self) -> Resources:
        return Resources.of(self.cpus, self.memory, self.gpus)

    def to_run(self) -> str | tuple[str, ...]:
        """The command as its shell gets it. Its lines keep their numbers."""
        if not isinstance(self.command, str):
            return tuple(self.command)
        return _STRICT[self.shell] + self.command if self.strict else self.command


class Mode(StrEnum):
    """What a message does when its session is busy."""

    QUEUE = "queue"
    STEER = "steer"
    INTERRUPT = "interrupt"
    REJECT = "reject"


class TurnSpec(RunOptions):
    text: str = Field(min_length=1, max_length=MAX_PROMPT_CHARACTERS)
    mode: Mode = Mode.QUEUE
    attach: list[Line] = fresh([], max_length=100)
    """Runs whose output the agent may read."""
    images: list[ImageSpec] = fresh([], max_length=MAX_IMAGES)
    """For the model to see, along with the text."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema for the run's `output`."""
    check: FilePath | None = None
    """A command that must exit 0 before the turn may succeed."""

    @field_validator("output_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            from seams.records.schemas import check_schema  # jsonschema is slow to import, and few runs need it

            if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
                raise ValueError(f"the limit is {MAX_SCHEMA_BYTES // 1024} KiB")
            check_schema(schema)
        return schema

    @model_validator(mode="after")
    def _can_begin(self) -> Self:
        """A stored turn names its session's own folder as its workspace."""
        return self._check_beginning(self.placed and not (self.workspace or "").startswith("ses_"))


class NewTurn(TurnSpec):
    """A new session and its first message."""

    agent: Name | None = None


class SessionSpec(Beginning):
    agent: Name | None = None

    @model_validator(mode="after")
    def _can_begin(self) -> Self:
        return self._check_beginning(self.placed)


def shown(options: dict[str, Any]) -> dict[str, Any]:
    """The stored options of a run or a workflow, less what is never shown again, and with items only counted."""
    public = {name: value for name, value in options.items() if name != "env" and value is not None}
    if "webhook" in public:
        public["webhook"] = public["webhook"] | {"url": receiver_of(public["webhook"]["url"])}
    if isinstance(public.get("for_each"), list):
        public["for_each"] = len(public["for_each"])
    if "defaults" in public:
        public["defaults"] = shown(public["defaults"])
    if "steps" in public:
        public["steps"] = {name: shown(step) for name, step in public["steps"].items()}
    return public
