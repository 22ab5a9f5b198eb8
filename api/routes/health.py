"""The two routes that need no token."""

from fastapi import APIRouter

from seams.errors import Unavailable
from seams.ledger import fleet

from ..backend import Service

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def healthy() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def ready(service: Service) -> dict[str, str]:
    """It can take work, which needs the ledger and not the broker."""
    try:
        if service.ready:
            await service.ledger.aread(fleet.count_schedulers)
            return {"status": "ok"}
    except Unavailable:
        pass  # its message names the ledger's host, which is not for everyone
    raise Unavailable("The ledger is unavailable.")
