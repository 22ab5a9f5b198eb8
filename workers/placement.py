"""Which routes a worker can claim, and how it describes itself. The router that picks a shell also places work."""

import os
import socket
from importlib.metadata import version

from seams.agent import rights
from seams.agent.definition import Agents
from seams.agent.turn import tool_names
from seams.composition import Composition
from seams.domain.compatibility import needs_newer, unknown_among
from seams.errors import SeamsError
from seams.kernel import Context
from seams.records.fleet import AgentFacts, ProviderFacts, WorkerFacts
from seams.records.options import SandboxMode
from seams.records.routes import ADRIFT, LaneName, Requirements, Route
from seams.runtime.host import Host
from seams.secrets.definition import Secrets
from seams.shell.definition import NoShell, Shell, ShellNeeds, Shells, World
from seams.spill.definition import Spill, SpillStore
from seams.tools.definition import Tools
from seams.workspace.volume import Volume


def shell_for(root: Context, required: Requirements) -> Shell:
    """An agent's job is routed in the agent's scope, among the agent's own providers."""
    agent = root[Agents].get(required.agent) if required.agent else None
    ctx = agent.ctx if agent else root
    sandbox = required.sandbox or SandboxMode.FULL_ACCESS
    needs = (sandbox, required.network, required.labels, required.provider, required.hosts)
    return ctx[Shells].route(ctx, ShellNeeds(required.shell or "bash", *needs))


def objections(root: Context, route: Route) -> list[str]:
    """Why this worker cannot claim the route. Empty if it can."""
    required, volume = route.requirements, route.affinity.volume
    if newer := unknown_among(required):
        return [needs_newer(newer)]
    machine, needed = root[Host].machine, route.capacity.resources
    found = [f"even when idle, it is short of {each}" for each in machine.resources.shortages(needed)]
    if machine.reserved and not (required.labels or needed.gpus):
        found.append("it is reserved for runs that ask for one of its labels or GPUs")
    try:
        _ = root[Spill]
        if volume not in (None, root[Volume].name, root.get(SpillStore) and ADRIFT):
            found.append(f"it mounts the volume '{root[Volume].name}', not '{volume}'")
        found += [f"it holds no secret {name}" for name in required.secrets if root[Secrets].get(name) is None]
        if required.agent and not (agent := root[Agents].get(required.agent)):
            found.append(f"it has no agent '{required.agent}', only: {', '.join(root[Agents].names()) or 'none'}")
        elif route.capacity.lane is not LaneName.TURN:
            shell = shell_for(root, required).facts
            if needed.memory and shell.world is not World.HOST:
                found.append(f"it cannot watch the memory of a command that {shell.name} runs")
            if needed.gpus and shell.world is World.HOST and required.sandbox not in (None, SandboxMode.FULL_ACCESS):
                found.append("its sandbox hides all GPUs")
        elif required.agent and agent:
            _ = agent.ctx[Tools]
            found += filter(None, [rights.lacks(agent), *rights.broken_plugins(agent)])
            rights.confinement(agent, required, {})
    except NoShell as error:
        found += error.reasons
    except SeamsError as error:
        found.append(str(error))
    return found


def facts(
    root: Context, composition: Composition, job_slots: int = 0, turn_slots: int = 0, workflow_slots: int = 0
) -> WorkerFacts:
    shells, secrets, agents = root.get(Shells), root.get(Secrets), root.get(Agents) or Agents()
    machine = root[Host].machine
    return WorkerFacts(
        version=version("seams-fleet"),
        host=socket.gethostname(),
        pid=os.getpid(),
        labels=dict(root[Host].labels),
        volume=root[Volume].name,
        secrets=secrets.names() if secrets else [],
        job_slots=job_slots,
        turn_slots=turn_slots,
        workflow_slots=workflow_slots,
        cpus=machine.cpus,
        memory=machine.memory,
        gpus=list(machine.gpus),
        reserved=machine.reserved,
        providers=[
            ProviderFacts(**vars(shell.facts), unavailable=shell.unavailable)
            for shell in (shells.providers(root) if shells else [])
        ],
        agents=[
            AgentFacts(
                name=agent.name,
                model=rights.model_of(agent),
                sandbox=agent.config.sandbox or root[Host].settings.sandbox,
                tools=tool_names(agent),
                unavailable=rights.lacks(agent) or " ".join(rights.broken_plugins(agent)) or None,
            )
            for agent in filter(None, map(agents.get, agents.names()))
        ],
        snapshots=True,
        plugins=composition.describe(root.kernel),
    )
