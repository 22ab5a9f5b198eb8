"""`seams worker`."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import uvloop
from pydantic import ValidationError

from seams import role
from seams.composition import Composition, boot, load
from seams.errors import InvalidInput, explain
from seams.ledger import Ledger
from seams.ledger.fleet import Claimant
from seams.records.ids import new_id
from seams.records.options import RunOptions
from seams.runtime import open_files
from seams.runtime.host import Host
from seams.runtime.job_user import JobUser, can_read, reserve
from seams.runtime.machine import Machine
from seams.runtime.settings import Settings
from seams.sandbox.private import private_paths
from seams.spill.definition import SpillStore
from seams.spill.stores import check_shared_if_reachable, open_store
from seams.workspace.volume import Volume

from . import placement
from .activity import Workplace
from .allotments import Allotments
from .drain import drain_then_stop
from .state import StateFolder, lock_state
from .worker import Worker

log = logging.getLogger(__name__)

MAX_SLOTS = 10_000
CONNECTIONS = 3
"""To the ledger, beside the lease's own. Workers are many, and jobs that end together share a commit."""


def serve(
    settings: Settings,
    name: str | None = None,
    labels: Mapping[str, str] = {},
    volume: tuple[str, Path] | None = None,
    job_slots: int = 16,
    turn_slots: int = 64,
    patches: Sequence[Path] = (),
    job_user: str | None = None,
    drain_on_stop: bool = False,
    workflow_slots: int = 32,
    cpus: float | None = None,
    memory: int | None = None,
    gpus: Sequence[str] | None = None,
    reserved: bool = False,
) -> None:
    try:
        RunOptions(labels=dict(labels), volume=volume and volume[0])
    except ValidationError as error:
        raise InvalidInput(explain(error)) from None
    slots = job_slots, turn_slots, workflow_slots
    if not all(0 < each <= MAX_SLOTS for each in slots):
        raise InvalidInput(f"A worker has from 1 to {MAX_SLOTS:,} slots of each kind.")
    if volume and not volume[1].is_dir():
        raise InvalidInput(f"The volume's folder {volume[1]} does not exist. Mount it or make it first.")
    machine = Machine.find(settings, cpus, memory, gpus, reserved)
    open_store(settings)
    composition = load(settings, patches)
    user = JobUser.adopt(job_user, settings.home.create()) if job_user else None
    mounted = Volume(volume[0], volume[1].resolve(), user) if volume else Volume.in_home(settings.home.create(), user)
    if user:
        reserve(mounted.path)
        if not can_read(user, mounted.path):
            raise InvalidInput(f"--job-user: {user.name} cannot reach {mounted.path}. Open the folders above it.")
    # Each stream from a model is a connection, and the usual soft limit is 1,024 files.
    open_files.raise_limit(4 * sum(slots) + 256)
    with role.observed(settings, "worker", composition.keys), lock_state(settings.home.create(), name) as state:
        files = [path.expanduser().absolute() for path in patches]
        host = Host(settings, state.name, state.path, labels, files, job_user=user, machine=machine)
        if reserved and not (labels or machine.gpus):
            log.warning("This worker is --reserved, but has neither a --label nor a GPU for a run to ask for.")
        for path in sorted(private_paths(host)) if user else ():
            if can_read(user, path):
                log.warning("Commands can read %s, which is the service's own. Close it to %s.", path, job_user)
        uvloop.run(_work(host, state, mounted, composition, drain_on_stop, *slots))


async def _work(
    host: Host, state: StateFolder, volume: Volume, composition: Composition, drains: bool, *slots: int
) -> None:
    stopping = role.stop_on_signal()
    with role.open_ledger(host.settings, CONNECTIONS) as (ledger, publisher):
        if not await role.migrate(ledger, stopping):
            return
        async with boot(host, composition, {Ledger: ledger, Volume: volume}) as kernel:
            if store := kernel.root.get(SpillStore):
                await check_shared_if_reachable(ledger, store)
            claimant = Claimant(new_id("wrk"), state.name, state.holder, volume.name)
            place = Workplace(kernel.root, ledger, claimant, Allotments(host.machine, state.path / "allotments"))
            role.settle()
            worker = Worker(place, publisher, lambda: placement.facts(kernel.root, composition, *slots))
            if drains:
                asked, stopping = stopping, asyncio.Event()
                kernel.root.spawn(drain_then_stop(ledger, place.claimant.id, asked, worker.drained, stopping))
            await worker.run(stopping)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
