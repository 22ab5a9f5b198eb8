"""Workflows: started once, or kept by name."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Body

from seams.domain.plans import Checked, Plan, checked
from seams.domain.workflow_warnings import warnings_of
from seams.errors import InvalidInput
from seams.ledger import Origin, Tx, functions, runs, workflows
from seams.records.base import Name, Page
from seams.records.runs import Run
from seams.records.workflows import Inputs, StepFile, StepProgress, Workflow, WorkflowSpec, file_schema
from seams.secrets.providers.local import LocalSecrets

from ..backend import Backend, From, PageSize, Service, Word
from ..routing import router_for
from .functions import start_with

router = router_for("workflows")


@router.post("/workflows", status_code=201)
async def start_workflow(spec: WorkflowSpec, origin: From, service: Service) -> Run:
    """Start it once, with its `inputs` as they stand. Its `schedule` has no effect here."""
    service.allow(*spec.webhooks())
    return await _start(service, spec, {}, origin)


def _examined(spec: WorkflowSpec, inputs: dict[str, Any] | None) -> tuple[Checked, list[str]]:
    flow = checked(spec, inputs)
    return flow, warnings_of(flow.plan)


async def _start(service: Backend, spec: WorkflowSpec, inputs: dict[str, Any], origin: Origin) -> Run:
    flow, warnings = await asyncio.to_thread(_examined, spec, inputs)
    run = await service.ledger.aread(runs.show, await service.ledger.awrite(workflows.start_workflow, flow, origin))
    return run.model_copy(update={"warnings": warnings})


@router.get("/workflows")
async def list_workflows(service: Service, limit: PageSize = 50, cursor: Word = None) -> Page[Workflow]:
    """Those that are kept, by name."""
    return await service.ledger.aread(workflows.page, limit, cursor)


@router.get("/workflow.schema.json")
def get_workflow_schema() -> dict[str, Any]:
    """The JSON Schema of a workflow's file."""
    return file_schema()


@router.get("/workflows/{name}")
async def get_workflow(name: str, service: Service) -> Workflow:
    def read(tx: Tx) -> Workflow:
        shown = workflows.present(tx, kept := workflows.get_kept(tx, name))
        with suppress(InvalidInput):  # a later release has kept it
            shown.warnings = warnings_of(Plan(WorkflowSpec.parse(kept.spec)))
        return shown

    return await service.ledger.aread(read)


async def examined_for_keeping(service: Backend, name: str, spec: WorkflowSpec) -> tuple[Checked, list[str]]:
    if spec.name not in (None, name):
        raise InvalidInput(f"name: it is {spec.name!r}, but the path says {name!r}. Make them agree.")
    service.allow(*spec.webhooks())

    # A schedule gives no inputs, so the defaults must do.
    flow, warnings = await asyncio.to_thread(_examined, spec, {} if spec.schedule else None)
    if spec.trigger and not LocalSecrets(service.settings).get(secret := spec.trigger.secret):
        warnings.append(f"trigger.secret: the API holds no {secret}, and refuses deliveries. See `seams secret set`.")
    return flow, warnings


@router.put("/workflows/{name}")
async def keep_workflow(
    name: Name, spec: WorkflowSpec, origin: From, service: Service, dry_run: bool = False
) -> Workflow:
    """Keep it, and make its schedule match. With `dry_run`, the answer is the same and nothing changes."""
    flow, warnings = await examined_for_keeping(service, name, spec)
    kept = await service.ledger.awrite(workflows.apply, name, flow, origin.by, dry_run)
    return kept.model_copy(update={"warnings": [*kept.warnings, *warnings]})


@router.delete("/workflows/{name}", status_code=204)
async def delete_workflow(name: str, service: Service) -> None:
    await service.ledger.awrite(workflows.remove_workflow, name)


@router.post("/workflows/{name}/runs", status_code=201)
async def start_kept_workflow(
    name: str, origin: From, service: Service, inputs: Annotated[dict[str, Any] | None, Body()] = None
) -> Run:
    """The body is any JSON object, and becomes the inputs."""
    if function := await service.ledger.aread(functions.kept_function, name):
        return await start_with(service, function, inputs or {}, origin, kept=True)
    return await _start(service, await service.ledger.aread(workflows.read_kept, name), inputs or {}, origin)


@router.get("/runs/{id}/steps")
async def list_steps(id: str, service: Service) -> Page[StepProgress]:
    """In the order of the file. A step's runs are `GET /runs?parent_id=ID&name=STEP`."""
    return await service.ledger.aread(workflows.progress, id)


@router.get("/runs/{id}/inputs")
async def get_inputs(id: str, service: Service) -> Inputs:
    return await service.ledger.aread(workflows.inputs_of, id)


@router.get("/runs/{id}/step-files")
async def list_step_files(id: str, service: Service, limit: PageSize = 500, cursor: Word = None) -> Page[StepFile]:
    """What the runs of a workflow have kept. A page looks at 100 runs, so it may be short and still have a cursor."""
    return await service.ledger.aread(workflows.step_files, id, limit, cursor)
