"""A worker's tree, resolved without taking any work: for `seams config show` and `seams doctor`."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path

from seams.agent import rights
from seams.agent.definition import Agent, Agents, Program
from seams.broker import connection
from seams.composition import boot, load
from seams.errors import SeamsError
from seams.kernel import Context
from seams.ledger import Ledger, fleet
from seams.llm.probe import probe
from seams.records.fleet import PluginFacts, WorkerFacts
from seams.records.ids import new_id
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.spill.definition import SpillStore
from seams.spill.stores import check_shared
from seams.workspace.volume import Volume

from . import placement

Finding = tuple[str, bool, str]
"""Its subject, whether that is in order, and the detail."""


@asynccontextmanager
async def _tree(settings: Settings, patches: Sequence[Path]) -> AsyncIterator[tuple[Context, WorkerFacts]]:
    logging.getLogger("seams").setLevel(logging.CRITICAL)  # what failed is in the facts
    composition, volume = load(settings, patches), Volume.in_home(settings.home.create())
    with tempfile.TemporaryDirectory(prefix="seams-") as state, closing(Ledger(settings.ledger)) as ledger:
        async with boot(
            Host(settings, "inspection", Path(state)), composition, {Ledger: ledger, Volume: volume}
        ) as kernel:
            yield kernel.root, placement.facts(kernel.root, composition)


def describe(settings: Settings, patches: Sequence[Path] = ()) -> WorkerFacts:
    async def resolve() -> WorkerFacts:
        async with _tree(settings, patches) as (_, facts):
            return facts

    return asyncio.run(resolve())


def check(settings: Settings, patches: Sequence[Path] = ()) -> list[Finding]:
    async def examine() -> list[Finding]:
        async with _tree(settings, patches) as (root, facts):
            servers = await _servers(root, settings)
            return [*servers, *_plugins(facts.plugins), *_shells(facts), *await _models(root, settings)]

    return asyncio.run(examine())


async def _tried(subject: str, attempt: Awaitable[object], detail: str) -> Finding:
    try:
        await attempt
    except SeamsError as error:
        return subject, False, str(error)
    return subject, True, detail


async def _use(ledger: Ledger, store: SpillStore) -> None:
    await check_shared(ledger, store)
    await store.put(f"{(folder := new_id('probe'))}/probe", b"A trial by `seams doctor`.\n")
    await store.delete(folder)


async def _servers(root: Context, settings: Settings) -> list[Finding]:
    ledger = root[Ledger]
    findings = [await _tried("ledger", asyncio.to_thread(ledger.migrate), ledger.url)]
    if findings[0][1]:
        # The lease of no worker: it changes nothing, but a ledger that can only be read refuses it.
        findings = [await _tried("ledger", ledger.awrite(fleet.renew, "", 0), ledger.url)]
        if store := root.get(SpillStore):
            findings.append(await _tried("spill", _use(ledger, store), store.url))
    if settings.broker_url:
        trouble = await asyncio.to_thread(connection.trouble, settings.broker)
        findings.append(("broker", not trouble, trouble or connection.shown(settings.broker)))
    return findings


def _plugins(plugins: Sequence[PluginFacts]) -> Iterator[Finding]:
    for plugin in plugins:
        # The default model's row is reported with the agents, where having none is no fault.
        if plugin.status == "failed" and plugin.id != "model":
            yield f"plugin {plugin.id}", False, plugin.reason or ""
        elif plugin.status == "pending":
            yield f"plugin {plugin.id}", True, f"not in use: {plugin.reason}"
        elif plugin.status == "active" and plugin.reason:
            yield from ((f"plugin {plugin.id}", True, f"warning: {line}") for line in plugin.reason.splitlines())
        yield from _plugins(plugin.children)


def _shells(facts: WorkerFacts) -> Iterator[Finding]:
    for shell in facts.providers:
        # Few machines have PowerShell, and only work that asks for it is the worse for that.
        detail = f"not in use: {shell.unavailable}" if shell.unavailable else f"runs {shell.shell}"
        if shell.unavailable and shell.name == "bash-sandbox":
            detail += " Until then, agents need approval for each command."
        yield f"shell {shell.name}", not shell.unavailable or shell.shell != "bash", detail


async def _program(agent: Agent, program: Program) -> Finding:
    try:
        return f"agent {agent.name}", True, await program.probe(agent)
    except SeamsError as error:
        return f"agent {agent.name}", False, str(error)


async def _models(root: Context, settings: Settings) -> list[Finding]:
    agents, findings, tried = root.get(Agents) or Agents(), [], set()
    for agent in filter(None, map(agents.get, agents.names())):
        provider, model = agent.config.provider, rights.model_of(agent)
        findings += [(f"agent {agent.name}", False, each) for each in rights.broken_plugins(agent)]
        if agent.program:
            findings.append(await _program(agent, agent.program))
        elif not model:
            unset = provider == "model" and not (settings.model or settings.model_url)
            findings.append((f"agent {agent.name}", unset, f"{'not in use: ' * unset}{rights.lacks(agent)}"))
        elif (provider, model) not in tried:
            tried.add((provider, model))
            found = await probe(agent.ctx, provider, model)
            row = "" if provider == "model" else f" ({provider})"
            findings.append((f"model {model}{row}", found.ok, found.detail))
    return findings
