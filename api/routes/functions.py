"""Workflows that are Python functions. Their code is an upload, which the API never loads."""

import asyncio
from typing import Annotated, Any

from fastapi import Body

from seams.errors import InvalidInput
from seams.ledger import Origin, functions, runs
from seams.records.base import Name, Page
from seams.records.options import RunOptions
from seams.records.python_workflows import Correction, PythonWorkflow, RecordedCall
from seams.records.runs import Run
from seams.records.workflows import Workflow

from ..backend import Backend, From, PageSize, Service, Word
from ..routing import router_for

router = router_for("workflows")


async def start_with(
    service: Backend, spec: PythonWorkflow, inputs: dict[str, Any], origin: Origin, kept: bool = False
) -> Run:
    ready = await asyncio.to_thread(functions.with_inputs, spec, inputs)
    run = await service.ledger.awrite(functions.start_function, ready, origin, kept)
    return await service.ledger.aread(runs.show, run)


@router.post("/python-workflows", status_code=201)
async def start_python_workflow(spec: PythonWorkflow, origin: From, service: Service) -> Run:
    """Start it once. Its inputs are the arguments of its `function`. Its `schedule` has no effect here."""
    service.allow(spec.webhook)
    return await start_with(service, spec, spec.function.arguments, origin)


@router.put("/python-workflows/{name}")
async def keep_python_workflow(
    name: Name, spec: PythonWorkflow, origin: From, service: Service, dry_run: bool = False
) -> Workflow:
    """Keep it, and make its schedule match. It is then read, started and deleted under `/workflows`."""
    if spec.name not in (None, name):
        raise InvalidInput(f"name: it is {spec.name!r}, but the path says {name!r}. Make them agree.")
    service.allow(spec.webhook)
    return await service.ledger.awrite(functions.apply, name, spec, origin.by, dry_run)


@router.post("/runs/{id}/corrections", status_code=201)
async def retry_with_code(id: str, correction: Correction, origin: From, service: Service) -> Run:
    """Retry a Python workflow or a task with corrected code. The calls that still match keep their results."""
    shared = {name: value for name, value in correction.options.items() if name in RunOptions.model_fields}
    service.allow(RunOptions.parse(shared).webhook)
    run = await service.ledger.awrite(functions.retry_corrected, id, correction, origin)
    return await service.ledger.aread(runs.show, run)


@router.post("/runs/{id}/signals/{name}")
async def send_signal(id: str, name: str, origin: From, service: Service, value: Annotated[Any, Body()] = None) -> Run:
    """The body is the value: any JSON, or nothing. It is kept until the workflow receives it."""
    run = await service.ledger.awrite(functions.send_signal, id, name, value, origin)
    return await service.ledger.aread(runs.show, run)


@router.get("/runs/{id}/calls")
async def list_calls(id: str, service: Service, limit: PageSize = 50, cursor: Word = None) -> Page[RecordedCall]:
    """What a Python workflow has called, the latest first."""
    return await service.ledger.aread(functions.calls_page, id, limit, cursor)
