"""Limits across the fleet."""

from seams.ledger import limits, sets
from seams.records.base import Page
from seams.records.limits import Limit, LimitSpec

from ..backend import Service
from ..routing import router_for

router = router_for("limits", "/limits")


@router.get("")
async def list_limits(service: Service) -> Page[Limit]:
    return Page[Limit](items=await service.ledger.aread(limits.listing))


@router.put("/{name:path}")
async def set_limit(name: str, spec: LimitSpec, service: Service) -> Limit:
    """What has been used so far still counts. Raising a limit releases what waited for it."""
    return await service.ledger.awrite(limits.set_limit, name, spec)


@router.delete("/{name:path}", status_code=204)
async def delete_limit(name: str, service: Service) -> None:
    await service.ledger.awrite(sets.remove_limit, name)
