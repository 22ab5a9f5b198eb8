"""What a turn may do: its agent's preset, as its request changes that, within the rights of its parent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from seams.agent.definition import Agent
from seams.kernel import Status
from seams.llm.definition import Llms
from seams.records.hosts import common_hosts
from seams.records.options import SandboxMode
from seams.records.routes import Requirements
from seams.runtime.host import Host
from seams.secrets.definition import Secrets
from seams.shell.definition import NoShell, ShellNeeds, Shells


def matches(name: str, patterns: list[str]) -> bool:
    return _matches(name, tuple(patterns))


@lru_cache(maxsize=4096)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Each step asks this of every tool."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class ShellRights:
    needs: ShellNeeds
    unconfined: bool = False


def confinement(
    agent: Agent, required: Requirements, bounds: dict[str, Any], hosts: Sequence[str] | None = None
) -> ShellRights:
    """Raises `NoShell` if this worker cannot give the turn what its request asks for. `hosts` are the request's."""
    ctx, config = agent.ctx, agent.config
    sandbox = required.sandbox or config.sandbox or ctx[Host].settings.sandbox
    sandbox = sandbox.within(SandboxMode(bounds["sandbox"]) if bounds else None)
    network = config.network if required.network is None else required.network
    hosts = required.hosts if hosts is None else hosts
    listed = None if hosts is None and required.network is False else common_hosts(hosts, config.hosts)
    online = sandbox is SandboxMode.FULL_ACCESS if network is None else network
    if "hosts" in bounds and (online or listed is not None):
        listed = common_hosts(listed, bounds["hosts"])
    elif bounds.get("network") is False:
        network, listed = False, None
    provider = bounds.get("shell") or config.shell
    needs = ShellNeeds(sandbox=sandbox, network=network, labels=required.labels, provider=provider, hosts=listed)
    try:
        ctx[Shells].route(ctx, needs)
    except NoShell:
        # What a request asks for is never weakened. An agent's own preset falls back to asking a person each time.
        if required.sandbox not in (None, SandboxMode.FULL_ACCESS) or required.network is False or hosts is not None:
            raise
        if listed is not None and _can_run(agent, replace(needs, hosts=None)):  # a sandbox works, so it is not given up
            raise
        ctx[Shells].route(ctx, needs.unconfined())
        return ShellRights(needs, unconfined=True)
    return ShellRights(needs)


def _can_run(agent: Agent, needs: ShellNeeds) -> bool:
    return any(shell.declines(needs) is None for shell in agent.ctx[Shells].providers(agent.ctx))


def broken_plugins(agent: Agent) -> list[str]:
    """Why the agent takes no work: it would do so without a plugin that keeps it in check, or one of its own."""
    found = []
    for each in agent.ctx.kernel.mounted:
        guard, own = each.row.plugin.guard, agent.ctx in each.parent.scopes
        if each.status is Status.FAILED and (own if guard is None else guard):
            trouble = f"failed: {(each.error or '').rstrip('.')}"
        elif each.status is Status.PENDING and guard:
            trouble = f"waits for a provider of {', '.join(each.missing)}"
        else:
            continue
        if own or each.parent.scopes[-1] in agent.ctx.scopes:
            remedy = "Mend it, or give its row `guard: false` if agents may work without it, and restart the worker."
            found.append(f"the agent's plugin '{each.row.id}' {trouble}. {remedy}")
    return found


def model_of(agent: Agent) -> str | None:
    """None if this worker has no model for the agent, or if that brings its own."""
    llms = agent.ctx.get(Llms)
    llm = llms.get(agent.ctx, agent.config.provider) if llms else None
    return (agent.config.model or llm.default_model) if llm and not agent.program else None


def lacks(agent: Agent) -> str | None:
    """What this worker does not have for the agent: its model, or a secret of an outside one."""
    if agent.program:
        missing = [name for name in agent.program.secrets if agent.ctx[Secrets].get(name) is None]
        if not missing:
            return None
        return f"the agent '{agent.name}' needs the secret {missing[0]}. Add it with `seams secret set {missing[0]}`"
    if model_of(agent):
        return None
    provider = agent.config.provider
    failed = [each.error for each in agent.ctx.kernel.mounted if each.row.id == provider and each.error]
    return failed[0] if failed else f"the agent '{agent.name}' needs a model from a provider named '{provider}'"
