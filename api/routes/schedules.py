"""Schedules. Each is found by its name, its id or a unique prefix of that."""

from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from seams.domain.calendar import Calendar, instant, zone_name
from seams.domain.cron import cron_warnings
from seams.ledger import runs, schedules
from seams.records.base import Page
from seams.records.runs import Run
from seams.records.schedules import Backfill, Coming, Preview, Schedule, ScheduleSpec
from seams.records.webhooks import named_in

from ..backend import From, PageSize, Service, Word
from ..routing import router_for

router = router_for("schedules", "/schedules")


@router.post("", status_code=201)
async def create_schedule(spec: ScheduleSpec, origin: From, service: Service) -> Schedule:
    service.allow(*named_in(spec.model_dump()))
    return await service.ledger.aread(
        schedules.present, await service.ledger.awrite(schedules.create_schedule, spec, origin)
    )


@router.get("")
async def list_schedules(service: Service, limit: PageSize = 50, cursor: Word = None) -> Page[Schedule]:
    return await service.ledger.aread(schedules.page, limit, cursor)


@router.post("/preview")
def preview_schedule(preview: Preview, service: Service) -> Coming:
    """When a timing would fire. Nothing is stored."""
    after = instant(preview.after, zone_name(preview.tz)) if preview.after else service.ledger.now()
    calendar = Calendar.of(preview, after)
    coming = (datetime.fromtimestamp(each, ZoneInfo(calendar.tz)) for each in calendar.after(after))
    return Coming(next=list(islice(coming, preview.count)), warnings=cron_warnings(preview.cron))


@router.get("/{id}")
async def get_schedule(id: str, service: Service) -> Schedule:
    return await service.ledger.aread(schedules.show, id)


@router.patch("/{id}")
async def edit_schedule(
    id: str, changes: dict[str, Any], origin: From, service: Service, merge: bool = False
) -> Schedule:
    """Any of a schedule's fields. A new timing or target replaces the old, and null clears a field.

    With `merge`, a target changes only in the options that it names, so its variables need not be sent again. Only
    the schedule's maker or an admin can keep them so.
    """
    service.allow(*named_in(changes))
    return await service.ledger.aread(
        schedules.present, await service.ledger.awrite(schedules.edit_schedule, id, changes, origin if merge else None)
    )


@router.delete("/{id}", status_code=204)
async def delete_schedule(id: str, service: Service) -> None:
    await service.ledger.awrite(schedules.remove_schedule, id)


@router.post("/{id}/pause")
async def pause_schedule(id: str, service: Service) -> Schedule:
    return await service.ledger.aread(schedules.present, await service.ledger.awrite(schedules.pause_schedule, id))


@router.post("/{id}/resume")
async def resume_schedule(id: str, service: Service) -> Schedule:
    return await service.ledger.aread(schedules.present, await service.ledger.awrite(schedules.resume_schedule, id))


@router.post("/{id}/trigger", status_code=201)
async def trigger_schedule(id: str, origin: From, service: Service) -> Run:
    return await service.ledger.aread(runs.show, await service.ledger.awrite(schedules.trigger, id, origin))


@router.post("/{id}/backfill", status_code=201)
async def backfill_schedule(id: str, span: Backfill, origin: From, service: Service) -> Page[Run]:
    made = await service.ledger.awrite(schedules.backfill, id, span, origin)
    return await service.ledger.aread(runs.present_made, made)
