"""Sets: the workflows, schedules and limits of one folder, applied together."""

from seams.domain.refusals import about
from seams.errors import InvalidInput
from seams.ledger import sets
from seams.records.base import Name
from seams.records.sets import AppliedSet, SetSpec
from seams.records.webhooks import named_in

from ..backend import From, Service
from ..routing import router_for
from .workflows import examined_for_keeping

router = router_for("sets")


@router.put("/sets/{name}")
async def apply_set(
    name: Name, spec: SetSpec, origin: From, service: Service, prune: bool = False, dry_run: bool = False
) -> AppliedSet:
    """Make the service match, wholly or not at all. `prune` removes what this set has made and no longer declares."""
    if twice := spec.workflows.keys() & spec.python_workflows.keys():
        raise InvalidInput(f"workflows.{min(twice)}: a Python workflow has that name too. Rename one.")
    plans, warnings = {}, []
    for each, workflow in spec.workflows.items():
        with about(f"workflows.{each}"):
            plans[each], found = await examined_for_keeping(service, each, workflow)
        warnings += [f"workflows.{each}.{warning}" for warning in found]
    service.allow(*(each.webhook for each in spec.python_workflows.values()))
    service.allow(*(webhook for each in spec.schedules.values() for webhook in named_in(each.model_dump())))
    applied = await service.ledger.awrite(sets.apply_set, name, spec, plans, origin.by, prune=prune, dry_run=dry_run)
    return applied.model_copy(update={"warnings": [*applied.warnings, *warnings]})
