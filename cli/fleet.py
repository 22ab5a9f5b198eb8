"""The roles, one process each, and the workers that are alive."""

import re
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from seams.client.local import DEFAULT_PORT
from seams.errors import Conflict
from seams.records.fleet import AgentFacts, ProviderFacts, Worker
from seams.records.resources import MAX_CPUS, MAX_GPUS, parse_memory
from seams.records.runs import Kind
from seams.runtime.settings import Settings

from . import clients, flags, terminal
from .terminal import examples

if TYPE_CHECKING:
    from seams.client import Client

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _serve(package: str, **options: Any) -> None:
    settings = Settings.load()
    settings.home.create()
    import_module(f"seams.{package}.main").serve(settings, **options)


def _devices(ctx: click.Context, parameter: click.Parameter, value: str | None) -> list[str] | None:
    if value is None:
        return None
    devices = flags.words(ctx, parameter, [value])
    if odd := [each for each in devices if not re.fullmatch(r"[0-9]+|(GPU|MIG)-\S+", each)]:
        raise click.BadParameter(f"{odd[0]!r} is no device. List each by its index or its UUID, as in 0,1.")
    if len(devices) > MAX_GPUS:
        raise click.BadParameter(f"a worker has up to {MAX_GPUS} devices.")
    if len(set(devices)) < len(devices):
        raise click.BadParameter("name each device once, as in 0,1.")
    return devices


def _cpus(ctx: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0.001 <= value <= MAX_CPUS:
        raise click.BadParameter(f"it must be between 0.001 and {MAX_CPUS:,}.")
    return value


def _memory(ctx: click.Context, parameter: click.Parameter, value: str | None) -> int | None:
    return None if value is None else parse_memory(value)


def _volume(ctx: click.Context, parameter: click.Parameter, value: str | None) -> tuple[str, Path] | None:
    for name, path in flags.pairs(ctx, parameter, [value] if value else []).items():
        if not (path and Path(path).expanduser().is_dir()):
            raise click.BadParameter(f"there is no folder {path!r}. Make or mount it first.")
        return name, Path(path).expanduser().resolve()
    return None


@click.command(epilog=examples("SEAMS_TOKEN=... seams api --host 0.0.0.0"))
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True)
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS, with this certificate and its chain, in PEM.")
@click.option("--tls-key", type=_FILE, help="The certificate's key.")
def api(**options: Any) -> None:
    """Serve the HTTP API of a fleet."""
    _serve("api", **options)


@click.command(epilog=examples("SEAMS_LEDGER_URL=postgresql://db/seams SEAMS_BROKER_URL=redis://cache seams scheduler"))
def scheduler() -> None:
    """Keep a fleet's schedules, deadlines and leases."""
    _serve("scheduler")


@click.command(epilog=examples("seams worker --name gpu-1 --label gpu=a100 --volume data=/mnt/data"))
@click.option("--name", help="A worker restarted under the same name adopts its jobs.")
@click.option("--label", "labels", multiple=True, metavar="K=V", callback=flags.pairs, help="What runs may ask for.")
@click.option("--volume", metavar="NAME=PATH", callback=_volume, help="Where its workspaces are. [default: the home]")
@click.option("--job-slots", type=click.IntRange(1, 10_000), default=16, show_default=True, help="Jobs at once.")
@click.option("--turn-slots", type=click.IntRange(1, 10_000), default=64, show_default=True, help="Turns at once.")
@click.option(
    "--workflow-slots",
    type=click.IntRange(1, 10_000),
    default=32,
    show_default=True,
    help="Python workflows' processes at once.",
)
@click.option(
    "--cpus", type=float, metavar="N", callback=_cpus, help="Processors that jobs may ask for. [default: detected]"
)
@click.option(
    "--memory", metavar="SIZE", callback=_memory, help="Memory that jobs may ask for: 64G. [default: detected]"
)
@click.option("--gpus", metavar="0,1", callback=_devices, help="Its devices, hidden from runs that ask for none.")
@click.option("--reserved", is_flag=True, help="Take only runs that ask for one of its labels or GPUs.")
@click.option("--job-user", metavar="NAME", help="Run commands as this user. The worker must be root.")
@click.option("--drain-on-stop", is_flag=True, help="On SIGTERM, first let its runs finish, as a container must.")
@flags.patches
def worker(patches: tuple[str, ...], **options: Any) -> None:
    """Run jobs and turns for a fleet."""
    _serve("workers", patches=[Path(patch) for patch in patches], **options)


@click.group(invoke_without_command=True, epilog=examples("seams workers", "seams workers drain gpu-1 --wait"))
@flags.json
@click.pass_context
def workers(ctx: click.Context, json: bool) -> None:
    """List the live workers, or drain one."""

    def row(each: Worker) -> list[object]:
        load = [f"{each.jobs}/{each.job_slots}", f"{each.turns}/{each.turn_slots}"]
        labels = ",".join(f"{name}={value}" for name, value in each.labels.items())
        offers: list[ProviderFacts | AgentFacts] = [*each.providers, *each.agents]
        usable = ", ".join(offer.name for offer in offers if not offer.unavailable)
        state = "draining" if each.draining else "reserved" if each.reserved else "active"
        size = [f"{each.cpus:g}", terminal.size(each.memory), len(each.gpus)] if each.cpus else [None] * 3
        return [each.name, state, each.host, *load, labels, usable, *size]

    if ctx.invoked_subcommand is None:
        page = clients.client().workers()
        headings = "NAME STATE HOST JOBS TURNS LABELS OFFERS CPUS MEMORY GPUS"
        terminal.listing(page, json, headings, row, "No worker is alive.")


@workers.command(epilog=examples("seams workers drain gpu-1 --wait"))
@click.option("--wait", is_flag=True, help="Return once it runs nothing, and all its output is stored.")
@click.argument("name")
def drain(name: str, wait: bool) -> None:
    """Make a worker take no new runs."""
    client = clients.client()
    drained = client.drain(name)
    terminal.say(f"{drained.name} takes no new runs.")
    load = None
    while wait:
        earlier, load = load, _load(client, drained, load)
        # Twice, since a claim that began before the drain may commit just after it.
        if earlier == load == _Load():
            terminal.say(f"{drained.name} runs nothing now.")
            return
        if load != earlier and (load.jobs or load.turns):
            terminal.note(f"Waiting for {terminal.count(load.jobs, 'job')} and {terminal.count(load.turns, 'turn')}.")
        elif load != earlier and load.unsent:
            terminal.note(f"Waiting for the spill store to take the output of {terminal.count(load.unsent, 'job')}.")
        time.sleep(0.25)


class _Load(NamedTuple):
    jobs: int = 0
    turns: int = 0
    unsent: int = 0
    settled: bool = True
    """False until the worker itself has said that it holds nothing."""


def _load(client: "Client", worker: Worker, earlier: _Load | None) -> _Load:
    """One that is not listed may have exited, died, or only missed its lease in an outage."""
    for each in client.workers().items:
        if each.id == worker.id and each.drained is None and not (each.jobs or each.turns):
            return _Load(unsent=_recently_unsent(client, worker))
        if each.id == worker.id:
            return _Load(each.jobs, each.turns, each.unsent, bool(each.drained))
    # In this order, which is the one that a job goes through.
    kinds = [run.kind for run in client.runs(state="running", limit=None).items if run.worker == worker.name]
    if left := [run.id for run in client.runs(reason="worker-lost", limit=None).items if run.worker == worker.name]:
        raise Conflict(
            f"{worker.name} is gone, but its jobs may still be running: {' '.join(left[:10])}. "
            "Start it again on the same home, and it adopts them."
        )
    if unsent := (earlier and earlier.unsent) or _recently_unsent(client, worker):
        raise Conflict(
            f"{worker.name} is gone, but its home may have the only copy of the output of "
            f"{terminal.count(unsent, 'job')}. Start it again there, and it sends that to the spill store."
        )
    return _Load(kinds.count(Kind.JOB), kinds.count(Kind.TURN))


def _recently_unsent(client: "Client", worker: Worker) -> int:
    """For a worker that does not say what it holds."""
    return sum(run.unsent and run.worker == worker.name for run in client.runs(kind="job", limit=500).items)
