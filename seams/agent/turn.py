"""A turn as its tools see it, and the tools that it is offered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from seams.agent.definition import Agent
from seams.agent.rights import matches
from seams.agent.turn_folder import TurnFolder
from seams.ledger import Ledger, runs
from seams.ledger.runs import Claim
from seams.records.options import SandboxMode, TurnSpec
from seams.shell.definition import ShellSpec
from seams.tools.definition import Folders, Park, Tool, ToolError, Tools, Turn
from seams.workspace.volume import Volume


def tool_names(agent: Agent) -> list[str]:
    tools = None if agent.program else agent.ctx.get(Tools)
    return [name for name in (tools.visible(agent.ctx) if tools else ()) if matches(name, agent.config.tools)]


@dataclass(kw_only=True)
class AgentTurn(Turn):
    preset: Agent
    spec: TurnSpec
    bounds: dict[str, Any]
    """The rights of its parent, if it is a subagent's."""
    bound: bool
    """Whether its folders are known to be on this worker's volume."""
    own: TurnFolder | None = None
    """Set if it works in its session's own folder."""
    on_new_watcher: Callable[[], None] = lambda: None
    """Set by whatever streams its answers."""
    last_seq: Callable[[], int | None] = lambda: None
    _made: Folders | None = field(default=None, init=False)

    async def folders(self) -> Folders:
        volume = self.ctx[Volume]
        if not self.bound:
            claim, ledger = Claim(self.run_id, self.epoch), self.ctx[Ledger]
            if not await (self.own.enter() if self.own else ledger.insist(runs.bind_workspace, claim, volume.name)):
                raise Park()
            self.bound = True
        try:
            self._made = self._made or volume.prepare(self.spec)
        except OSError as error:
            raise ToolError(f"The workspace cannot be made: {error}") from None
        return self._made

    async def command(self, command: str | tuple[str, ...]) -> ShellSpec:
        spec = await super().command(command)
        if self.own:
            self.own.touch()
        # A shell of another world makes a counterpart of a workspace, and takes any other path as its own.
        return spec if self.spec.workspace else replace(spec, workspace=None)

    def known_folders(self) -> Folders | None:
        return self.ctx[Volume].folders(self.spec) if self.bound else None

    def now(self) -> float:
        return self.ctx[Ledger].now()

    def rights(self) -> dict[str, Any]:
        network = self.sandbox is SandboxMode.FULL_ACCESS if self.needs.network is None else self.needs.network
        return super().rights() | {"network": network, "tools": list(self.tools()), "approve": self.approve}

    @property
    def approve(self) -> list[str]:
        return [*self.preset.config.approve, *self.bounds.get("approve", ())]

    def tools(self) -> dict[str, Tool]:
        patterns = self.preset.config.tools
        return self.offered(lambda name: matches(name, patterns) and name in self.bounds.get("tools", [name]))
