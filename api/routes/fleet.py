"""Workers, and the service as a whole."""

import asyncio

from fastapi import APIRouter, Request

from seams.broker import connection
from seams.errors import NotFound
from seams.ledger import fleet, monitoring
from seams.records.base import Page
from seams.records.fleet import Status, Worker

from ..backend import Service

router = APIRouter(tags=["fleet"])


@router.get("/workers")
async def list_workers(service: Service) -> Page[Worker]:
    return Page[Worker](items=await service.ledger.aread(monitoring.live_workers))


@router.post("/workers/{name}/drain")
async def drain_worker(name: str, service: Service) -> Worker:
    """It finishes what it has and claims nothing more, until it is restarted."""
    ids = await service.ledger.awrite(fleet.drain, name)
    for worker in await service.ledger.aread(monitoring.live_workers):
        if worker.id in ids:
            return worker
    raise NotFound(f"The worker {name!r} has stopped renewing its lease.")


@router.get("/status")
async def get_status(request: Request, service: Service, disk: bool = False) -> Status:
    ledger = service.ledger
    return Status(
        version=request.app.version,
        ledger=ledger.url,
        broker=connection.shown(service.settings.broker),
        broker_reachable=not await asyncio.to_thread(connection.trouble, service.settings.broker),
        spill=service.store.url,
        workers=len(await ledger.aread(fleet.live_rows)),
        schedulers=await ledger.aread(fleet.count_schedulers),
        runs=await ledger.aread(monitoring.open_counts),
        disk=await ledger.aread(monitoring.disk) if disk else None,
    )
