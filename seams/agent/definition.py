"""Agents, their drivers, and the points at which a plugin takes part in their turns."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta

from pydantic import Field

from seams.domain.history import History
from seams.errors import SeamsError
from seams.kernel import Config, Context, Emit, Registry, Serial, Service, Waterfall
from seams.records.budgets import Budget
from seams.records.durations import Duration
from seams.records.events import Configured, Event, Fact
from seams.records.messages import Reasoning
from seams.records.options import Hosts, SandboxMode
from seams.records.parking import Parking
from seams.records.runs import Reason
from seams.records.sessions import DEFAULT_AGENT
from seams.tools.definition import Turn


class AgentConfig(Config):
    """What an agent does not set, it takes from the default agent. Lists of names may hold `*`."""

    description: str = ""
    """What it is for, as other agents are told when they choose a subagent."""
    provider: str = "model"
    model: str | None = None
    """By default, the provider's own."""
    max_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = None
    reasoning: Reasoning | None = None
    prompt: str | None = None
    """In place of the built-in instructions."""
    sections: list[str] = ["*"]
    tools: list[str] = ["*"]
    skills: list[str] = ["*"]
    shell: str | None = None
    """A shell provider, by name."""
    sandbox: SandboxMode | None = None
    """By default, `SEAMS_SANDBOX`."""
    network: bool | None = None
    hosts: Hosts | None = None
    """In place of `network`, all that it may reach. A run can only narrow it."""
    approve: list[str] = []
    """The tools whose every call a person must allow."""
    approval_timeout: Duration = timedelta(days=7)
    budget: Budget = Budget(steps=200)


@dataclass(frozen=True)
class FinalAnswer:
    text: str


@dataclass(frozen=True)
class Failure:
    reason: Reason
    error: str
    answer: str | None = None


class TurnLog(ABC):
    """A session's log, as the driver of its turn reads and writes it."""

    history: History
    """All that has been committed, also by earlier turns and by other workers."""
    cancelled: bool
    """Whether the last commit found the turn cancelled. If so, start nothing more."""

    @abstractmethod
    async def commit(self, *facts: Fact, asking: bool = False, progressed: bool = False) -> None:
        """With `asking`, it also reads waiting messages into the log and checks the budgets, as a request needs.

        `progressed` says that work was done, so that the workers which were lost before no longer count against it.
        """

    @abstractmethod
    def obstacle(self) -> Failure | Parking | None:
        """After a commit with `asking`: what to return in place of a request, if a budget or a limit is spent."""


class TurnDriver(ABC):
    """Makes the moves of one turn, for as long as one worker holds it. Making one does no I/O.

    Every driver goes on from the log, wherever another worker left it, and commits an answer before it returns that.
    The worker prepares the turn and its files, enforces its time, judges answers, and parks, ends or hands it back.
    """

    @abstractmethod
    async def step(self) -> FinalAnswer | Failure | Parking | None:
        """Called until the turn ends or parks, and cancelled to stop it. A `SeamsError` fails the turn.

        An answer that will not do, or that a message overtakes, is followed by a message in the log and another step.
        """

    async def give_way(self) -> None:
        """The turn did not park as the last step asked, since a message has come."""
        return

    def unlogged_text(self) -> str:
        """The answer that is under way, which is logged as interrupted if the turn stops."""
        return ""

    async def suspend(self) -> None:
        """The turn is about to end or to leave this worker: stop what writes to its folder, and keep what should last.

        It may commit, and may be called twice. If a message has come meanwhile, another step follows.
        """
        return

    def diagnosis(self) -> str:
        """What is added to the error of a turn that ran out of time."""
        return ""

    async def aclose(self) -> None:
        """End all that it has started. It is called however the turn leaves this worker, and must not commit."""
        return


@dataclass(frozen=True)
class Program:
    """What stands behind an outside agent. It brings its own model and tools."""

    secrets: tuple[str, ...]
    """A worker that lacks one takes none of the agent's turns."""
    probe: Callable[["Agent"], Awaitable[str]]
    """For `seams doctor`: says what it found, or raises a `SeamsError`."""


@dataclass(frozen=True)
class Agent:
    name: str
    ctx: Context
    config: AgentConfig
    driver: Callable[[Turn, TurnLog], TurnDriver] | None = None
    """By default, the built-in loop of model requests and tool calls."""
    program: Program | None = None


class Agents(Service, name="agents"):
    def __init__(self) -> None:
        self._agents: dict[str, Agent] = {}

    def add(self, agent: Agent) -> None:
        if self._agents.setdefault(agent.name, agent) is not agent:
            raise SeamsError(f"There are two agents named '{agent.name}'. Rename one.")
        agent.ctx.effect(lambda: self._agents.pop(agent.name))

    def names(self) -> list[str]:
        return sorted(self._agents)

    def get(self, name: str) -> Agent | None:
        agent, default = self._agents.get(name), self._agents.get(DEFAULT_AGENT)
        if not agent or not default or agent is default:
            return agent
        own = {each: getattr(agent.config, each) for each in agent.config.model_fields_set | {"description"}}
        if "provider" in own:
            own.setdefault("model", None)
        if "network" in own:
            own.setdefault("hosts", None)
        if "budget" in own:
            own["budget"] = default.config.budget.model_copy(update=own["budget"].model_dump(exclude_unset=True))
        return replace(agent, config=default.config.model_copy(update=own))


Section = Callable[[Turn], Awaitable[str | None]]


class Prompts(Registry[Section], Service, name="prompts"):
    """Sections of the system prompt, which follow the agent's instructions in the order of their names.

    A section should say the same from turn to turn, or the provider's prompt cache misses.
    """


class Refused(SeamsError):
    """Raised by a listener of `OPENING`. The turn fails as denied, and its message never enters the log."""


@dataclass(frozen=True)
class Opening:
    turn: Turn
    text: str
    first: bool
    """Whether this is the session's first message."""
    notes: list[str] = field(default_factory=list)
    """Add to it what the model should read along with the message."""


@dataclass(frozen=True)
class Closing:
    turn: Turn
    answer: str
    corrections: int
    """How often this turn has been sent back to work already."""


OPENING = Waterfall[Opening, Opening]("agent/opening")
REQUEST = Waterfall[tuple[Turn, Configured], Configured]("agent/request")
"""Decides the model, system prompt, tools and options of the next request. What comes out is logged."""
CLOSING = Serial[Closing, str]("agent/closing")
"""A listener that returns a text sends the agent back to work with it, a bounded number of times."""
LOGGED = Emit[tuple[Turn, Event]]("agent/logged")
"""After an event of the turn's own has been committed."""
