"""The config of an `agent-acp` row."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter, field_validator

from seams import kernel
from seams.records.base import Name
from seams.records.budgets import Budget
from seams.records.durations import Duration
from seams.records.files import checked_path
from seams.records.options import Hosts, SandboxMode


def _in_home(path: str) -> str:
    return checked_path(path.removeprefix("~/"))


class Config(kernel.Config):
    command: str = Field(min_length=1)
    """A program on the worker's PATH, or a path."""
    args: list[str] = []
    env: dict[str, str] = {}
    secrets: list[Name] = []
    """Each becomes the variable of its name."""
    files: dict[Annotated[str, AfterValidator(_in_home)], str] = {}
    """Texts by their path in its HOME, such as its settings. They are written at each start, and are not kept."""
    mounts: list[kernel.ConfigPath] = []
    """What it may read although the sandbox hides it, such as its own files under /tmp."""
    mode: str | None = None
    """One of the agent's own session modes, which mostly say what it asks permission for."""
    description: str = ""
    sandbox: SandboxMode | None = None
    network: bool | None = None
    hosts: Hosts | None = None
    budget: Budget = Budget()
    approval_timeout: Duration = timedelta(days=7)
    park_after: Duration = timedelta(seconds=30)
    """How long its process waits for an approval, before it is ended and the turn parks."""
    start_timeout: Duration = timedelta(minutes=1)
    idle_timeout: Duration = timedelta(minutes=30)
    """How long it may send nothing while it works."""

    @field_validator("command", mode="before")
    @classmethod
    def _located(cls, command: object) -> object:
        if isinstance(command, str) and "/" in command.partition(" ")[0]:
            return str(TypeAdapter(kernel.ConfigPath).validate_python(command).absolute())
        return command

    @field_validator("env")
    @classmethod
    def _leaves_home(cls, env: dict[str, str]) -> dict[str, str]:
        if "HOME" in env:
            raise ValueError("the agent has a HOME of its own. Give it its settings in `files`, and a key in `secrets`")
        return env

    @field_validator("budget")
    @classmethod
    def _enforceable(cls, budget: Budget) -> Budget:
        if budget.tokens or budget.spend:
            raise ValueError(
                "an outside agent reports its usage late or never, so `tokens` and `spend` cannot be enforced. "
                "Use `steps` or `time`"
            )
        return budget
