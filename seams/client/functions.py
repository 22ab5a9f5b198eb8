"""The requests that run Python functions."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from seams.client import code, local, requests
from seams.client.connection import Connection, segment
from seams.client.uploads import uploaded
from seams.errors import InvalidInput
from seams.functions.decorators import Task, as_task, as_workflow
from seams.functions.values import Value, signature_of
from seams.records.options import JobSpec
from seams.records.python_workflows import PythonWorkflow
from seams.records.runs import Run

Load = Callable[[Any], Any]
"""It rebuilds a function's result by its type hint."""

_UNSENT = {"code": "unsent", "module": "unsent", "name": "unsent"}
"""Options are checked before any code is uploaded."""


async def start_task(
    api: Connection, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Run, Load]:
    found, signature = code.locate(task := as_task(function)), signature_of(task.function)
    arguments, options = signature.dump(args, kwargs), requests.given(task.declared)
    key, inherited = options.pop("key", None), {} if options.pop("clean_env", False) else local.callers_variables()
    options = await uploaded(api, options, key) | {"command": [f"{found.module.replace('.', '/')}.py:{found.name}"]}
    body = requests.body(JobSpec, api.placed(options, inherited))
    body["function"] = options["function"] = await code.call_of(api, found, arguments)
    return Run.model_validate(await api.create("/jobs", body, key, options)), signature.result.load


async def _workflow(api: Connection, given: Any) -> tuple[code.Located, dict[str, Any]]:
    """It, and all that is sent of it but its function."""
    found = code.locate(given) if callable(given) else await api.blocking(partial(code.locate, given))
    if found.function:
        as_workflow(found.function)
    if "input_schema" not in (described := found.description()):
        raise InvalidInput(f"{found.name} is not a workflow. Put @workflow above it.")
    options = {name: described[name] for name in ("description", "input_schema")} | described["options"]
    if isinstance(timing := options.get("schedule"), Mapping):
        options["schedule"] = requests.zoned(timing)
    placed = api.placed(requests.given(options) | {"scratch": True}, local.callers_path())
    return found, requests.body(PythonWorkflow, placed | {"function": _UNSENT})


async def check_workflow(api: Connection, given: Any, inputs: Mapping[str, Any]) -> tuple[code.Located, dict[str, Any]]:
    """It, and its request with the checked inputs in place of its function."""
    found, body = await _workflow(api, given)
    if found.function:
        del body["input_schema"]
        return found, body | {"function": signature_of(as_workflow(found.function).function, 1).dump_inputs(inputs)}
    from seams.domain.inputs import fitted  # jsonschema is slow to import

    return found, body | {"function": fitted(body.pop("input_schema"), Value("inputs", Any).dump(dict(inputs)))}


async def start_workflow(
    api: Connection, given: Any, inputs: Mapping[str, Any], key: str | None
) -> tuple[Run, Load | None]:
    found, body = await check_workflow(api, given, inputs)
    body["function"] = await code.call_of(api, found, body["function"])
    run = Run.model_validate(await api.create("/python-workflows", body, key, body["function"]))
    return run, signature_of(as_workflow(found.function).function, 1).result.load if found.function else None


def _check_tasks(api: Connection, file: Path | None, workflow: Callable[..., Any]) -> None:
    """Those that its file defines or imports by name. A kept workflow may first call them when nobody watches."""
    for name, task in inspect.unwrap(workflow).__globals__.items():
        if isinstance(task, Task):
            options = {key: value for key, value in task.declared.items() if key not in ("key", "clean_env", "upload")}
            try:
                requests.body(JobSpec, api.placed(requests.given(options) | {"command": [name]}, {}))
            except InvalidInput as error:
                raise InvalidInput(f"{file}: the task {name}: {error}") from None


async def for_keeping(api: Connection, given: Any) -> tuple[str, dict[str, Any]]:
    """Its name and its request, with its code sent."""
    found, body = await _workflow(api, given)
    if found.function:
        _check_tasks(api, found.file, as_workflow(found.function).function)
    return body.get("name") or found.name, body | {"function": await code.call_of(api, found, {})}


async def keep_workflow(api: Connection, given: Any, dry_run: bool) -> Any:
    name, body = await for_keeping(api, given)
    return await api.call("PUT", f"/python-workflows/{segment(name)}", body, query={"dry_run": dry_run or None})


async def correction(api: Connection, run: Run, file: str | os.PathLike[str]) -> dict[str, Any]:
    if not run.function:
        raise InvalidInput(f"{run.id} is no Python workflow or task, so it has no code to correct.")
    name = run.function.rpartition(":")[2]
    found = await api.blocking(partial(code.load, Path(os.fspath(file).removesuffix(f":{name}")), name))
    options = {name: value for name, value in found.description()["options"].items() if name not in ("key", "schedule")}
    options = {name: value for name, value in api.placed(options | {"scratch": True}, {}).items() if value is not None}
    return {"code": await code.upload_code(api, found), "module": found.module, "options": options}
