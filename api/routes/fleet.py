"""Workers, workspaces, and the service as a whole."""

import asyncio

from fastapi import Request

from seams.broker import connection
from seams.errors import NotFound
from seams.ledger import fleet, monitoring, workspaces
from seams.records.base import Name, Page
from seams.records.fleet import Status, Worker, Workspace

from ..backend import PageSize, Service, Word
from ..routing import router_for

router = router_for("fleet")


@router.get("/workers")
async def list_workers(service: Service, name: Word = None, brief: bool = False) -> Page[Worker]:
    """`brief` leaves out the tools of agents, and all plugins but those that failed: most of what a worker says."""
    return Page[Worker](items=await service.ledger.aread(monitoring.live_workers, name, brief))


@router.post("/workers/{name}/drain")
async def drain_worker(name: str, service: Service) -> Worker:
    """It finishes what it has and claims nothing more, until it is restarted."""
    ids = await service.ledger.awrite(fleet.drain, name)
    for worker in await service.ledger.aread(monitoring.live_workers, name):
        if worker.id in ids:
            return worker
    raise NotFound(f"The worker {name!r} has stopped renewing its lease.")


@router.get("/workspaces")
async def list_workspaces(service: Service, limit: PageSize = 50, cursor: Word = None) -> Page[Workspace]:
    """The named ones that a run has used."""
    return await service.ledger.aread(workspaces.page, limit, cursor)


@router.delete("/workspaces/{name}", status_code=204)
async def delete_workspace(name: Name, service: Service) -> None:
    """With its files. It is refused while a run that has not ended names it."""
    await service.ledger.awrite(workspaces.remove, name)


@router.post("/workspaces/{name}/release", status_code=204)
async def release_workspace(name: Name, service: Service) -> None:
    """Frees it from a volume that has no live worker, so that its runs start in an empty folder."""
    await service.ledger.awrite(workspaces.release, name)


@router.get("/status")
async def get_status(request: Request, service: Service, disk: bool = False) -> Status:
    ledger = service.ledger
    return Status(
        version=request.app.version,
        ledger=ledger.url,
        broker=connection.shown(service.settings.broker),
        broker_reachable=not await asyncio.to_thread(connection.trouble, service.settings.broker),
        spill=service.store.url,
        workers=len(await ledger.aread(fleet.members)),
        schedulers=await ledger.aread(fleet.count_schedulers),
        runs=await ledger.aread(monitoring.open_counts),
        disk=await ledger.aread(monitoring.disk) if disk else None,
    )
