"""The `agent-acp` plugin. Its row's id names an outside agent."""

import logging
import tempfile
from functools import partial
from pathlib import Path

from seams.agent import rights
from seams.agent.acp.config import Config
from seams.agent.acp.driver import AcpDriver
from seams.agent.acp.process import AgentError, AgentProcess, is_offline
from seams.agent.definition import Agent, AgentConfig, Agents, Program
from seams.kernel import Context
from seams.records.routes import Requirements
from seams.shell.definition import Shells, ShellSpec

__all__ = ["Config", "apply", "inject", "scoped"]

inject = (Agents,)
scoped = True


def apply(ctx: Context, config: Config) -> None:
    # The SDK logs a traceback for each update of a kind that is newer than it, which the protocol says to pass over.
    logging.getLogger("acp").setLevel(logging.CRITICAL)
    # The default agent's network is not inherited: an outside agent reaches only what its own row names.
    shared = {*config.model_fields_set & AgentConfig.model_fields.keys(), "network"}
    preset = AgentConfig(**{name: getattr(config, name) for name in shared})
    program = Program(tuple(config.secrets), partial(_probe, config))
    ctx[Agents].add(Agent(ctx.id, ctx, preset, partial(AcpDriver.of, config), program))


async def _probe(config: Config, agent: Agent) -> str:
    """It opens a session in an empty folder, and sends no prompt."""
    if lack := rights.lacks(agent):
        raise AgentError(f"{lack[0].upper()}{lack[1:]}.")
    ctx, confined = agent.ctx, rights.confinement(agent, Requirements(), {})
    needs = confined.needs.unconfined() if confined.unconfined else confined.needs
    with tempfile.TemporaryDirectory(prefix="seams-agent-") as folder:
        work, home = Path(folder, "work"), Path(folder, "home")
        work.mkdir()
        home.mkdir()
        process = AgentProcess(ctx, config, Path(folder, "pipes"), home)
        try:
            spec = ShellSpec((), work, sandbox=needs.sandbox, network=needs.network, hosts=needs.hosts)
            await process.start(ctx[Shells].route(ctx, needs), spec)
            await process.open_session(work)
        except AgentError as error:
            await process.stop()
            raise AgentError(f"It {error}{process.stderr()}") from None
        finally:
            await process.stop()
    resumes = "loads its own sessions" if process.loads_sessions else "is given the transcript in later turns"
    asks = " No sandbox works here, so each start needs approval." if confined.unconfined else ""
    found = f"{process.name} opens a session, and {resumes}.{asks}"
    if is_offline(needs):
        return f"warning: it has no network, and so reaches no model. Name its model's host in `hosts`. {found}"
    return found
