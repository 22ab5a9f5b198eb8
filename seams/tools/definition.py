"""The tools seam.

A call passes three waterfalls: `BEFORE` allows it, denies it or asks a person; `AROUND` wraps its body; `AFTER` sees
its result. Bad arguments and exceptions become error results that the model can read.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from seams.domain.tool_schemas import form_of_model, offered_form
from seams.errors import SeamsError
from seams.kernel import Context, Registry, Service, Waterfall
from seams.records.ids import RunId, SessionId
from seams.records.images import ImageFile
from seams.records.options import SandboxMode
from seams.records.runs import Reason
from seams.records.waits import Wait
from seams.shell.definition import Shell, ShellNeeds, Shells, ShellSpec


class ToolError(SeamsError):
    """A failure whose message is meant for the model."""


class Park(Exception):
    """Raised by a tool to free the turn's slot until one of `waits` is over. The call then runs again."""

    def __init__(self, reason: Reason | None = None, *waits: Wait) -> None:
        super().__init__(reason)
        self.reason = reason
        self.waits = waits


@dataclass(frozen=True)
class Folders:
    root: Path
    """What a confined tool may write to."""
    cwd: Path


@dataclass(kw_only=True)
class Turn(ABC):
    """The turn that a call belongs to."""

    ctx: Context
    """The agent's context. Look services up here, so that the agent's scope and isolation apply."""
    run_id: RunId
    session_id: SessionId
    agent: str
    needs: ShellNeeds = field(default_factory=ShellNeeds)
    """What the agent's commands ask of a shell, their confinement included."""
    unconfined: bool = False
    """The agent wanted a sandbox and none works here, so each command needs approval."""
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    epoch: int = 0
    """The fence of this claim, which ledger-backed services name in their writes."""
    depth: int = 0
    """How many ancestors its session has."""
    halt: str | None = None
    """A plugin sets this to the reason for ending the turn, as denied, before any further call or request."""

    @abstractmethod
    async def folders(self) -> Folders:
        """Where the turn works. The first use binds the session's workspace to this worker's volume.

        Call it before anything with an effect: it raises `Park` if the workspace turns out to be on another volume.
        """

    def now(self) -> float:
        """Seconds since the epoch, on the clock that waits go by."""
        return time.time()

    def rights(self) -> dict[str, Any]:
        """What a subagent of this turn cannot exceed."""
        rights = {"sandbox": self.sandbox, "network": self.needs.network, "shell": self.needs.provider}
        return rights if self.needs.hosts is None else {**rights, "hosts": list(self.needs.hosts)}

    def known_folders(self) -> Folders | None:
        """The folders, if they are already known to be here. It binds nothing."""
        return None

    @property
    def sandbox(self) -> SandboxMode:
        return self.needs.sandbox

    @property
    def command_needs(self) -> ShellNeeds:
        return self.needs.unconfined() if self.unconfined else self.needs

    def offered(self, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, "Tool"]:
        """Each wanted tool in its scope that suits it, in the form that it is offered."""
        offered = {}
        for name, tool in self.ctx[Tools].visible(self.ctx).items():
            if not wanted(name):
                continue
            with suppress(SeamsError):  # it needs a service or a shell that this agent does not have
                if fitted := tool.fit(self) if tool.fit else tool:
                    offered[name] = fitted
        return offered

    def shell(self) -> Shell:
        return self.ctx[Shells].route(self.ctx, self.command_needs)

    async def command(self, command: str | tuple[str, ...]) -> ShellSpec:
        """A command in the turn's folder, with its environment and its confinement."""
        folders, needs = await self.folders(), self.command_needs
        return ShellSpec(
            command, folders.cwd, folders.root, self.env, self.secrets, needs.sandbox, needs.network, hosts=needs.hosts
        )


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    turn: Turn
    started_at: datetime | None = None
    """When it first started, if it runs again after parking or a crash."""
    step: int = 0
    """The number of the event that holds the call."""
    answer: str | None = None
    """What a person answered, if the call was a question."""

    @property
    def key(self) -> str:
        """Unique among all calls, and the same each time this one is resumed: an idempotency key."""
        return f"{self.turn.session_id}.{self.step}.{self.id}"


@dataclass(frozen=True)
class ToolResult:
    text: str
    is_error: bool = False
    locators: tuple[str, ...] = ()
    """The spills that `text` points to."""
    images: tuple[ImageFile, ...] = ()
    """For the model to see, along with the text."""


def asks_if_unconfined(call: ToolCall) -> str | None:
    """`Tool.asks` for a tool that runs commands: where no sandbox works, approval stands in for one."""
    return "No sandbox works on this worker, so this would run with full access." if call.turn.unconfined else None


def render(output: object) -> str:
    return output if isinstance(output, str) else to_json(output, fallback=str).decode()


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[BaseModel] | dict[str, Any]
    """A pydantic model, or a JSON Schema for a tool that is defined elsewhere."""
    run: Callable[[ToolCall, Any], Awaitable[Any]]
    """Gets the validated arguments. It returns an `output`, or a finished `ToolResult`."""
    output: Any = str
    render: Callable[[Any], str] = render
    parallel: bool = False
    """Safe beside other calls."""
    repeatable: bool = False
    """Safe to run again when a crash has left its outcome unknown."""
    fit: Callable[[Turn], "Tool | None"] | None = None
    """The form in which a turn is offered the tool, or None to leave it out. No I/O."""
    asks: Callable[[ToolCall], str | None] | None = None
    """Why a call needs a person's approval whatever the agent's policy, if it does."""
    keyed: Callable[[ToolCall], bool] | None = None
    """Whether this call, of a tool that is not repeatable as such, has all its effects keyed by `ToolCall.key`."""
    counts_as: str | None = None
    """A tool whose work it can also do. An agent that needs approval for that one needs it for this one too."""

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The schema of its arguments, as models are offered it."""
        return offered_form(self.arguments) if isinstance(self.arguments, dict) else form_of_model(self.arguments)


@dataclass(frozen=True)
class Allow:
    call: ToolCall


@dataclass(frozen=True)
class Deny:
    reason: str


@dataclass(frozen=True)
class Ask:
    call: ToolCall
    prompt: str


Ruling = Allow | Deny | Ask

BEFORE = Waterfall[ToolCall, Ruling]("tools/before")
AROUND = Waterfall[ToolCall, ToolResult]("tools/around")
AFTER = Waterfall[tuple[ToolCall, ToolResult], ToolResult]("tools/after")


class Tools(Registry[Tool], Service, name="tools"):
    def register(self, ctx: Context, *tools: Tool) -> None:
        for tool in tools:
            self.add(ctx, tool.name, tool)
