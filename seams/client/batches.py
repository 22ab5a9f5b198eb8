"""The body of a batch of jobs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from seams.client import local, requests
from seams.client.connection import Connection, Fields
from seams.client.uploads import uploaded
from seams.errors import InvalidInput
from seams.records.batches import MAX_JOBS, TOO_MANY, JobBatch, over

Job = str | Sequence[str] | Mapping[str, Any]
"""A shell line, an argv, or a job's options with its `command`."""


async def submit(api: Connection, jobs: Iterable[Job], options: Fields, key: str | None, clean_env: bool) -> Any:
    """The runs, as the API lists them."""
    if isinstance(jobs, str | bytes | Mapping) or not isinstance(jobs, Iterable):
        raise InvalidInput("jobs: give a list of commands. For one, there is `run`.")
    own = [_options(job) for job in islice(jobs, MAX_JOBS + 1)]
    if len(own) > MAX_JOBS:
        raise InvalidInput(f"jobs: {TOO_MANY}")
    shared, inherit = await uploaded(api, requests.given(options), key), {} if clean_env else local.callers_variables()
    batch = JobBatch.parse({"jobs": [api.placed(over(shared, each), inherit) for each in own]})
    body = _factored([spec.model_dump(mode="json", exclude_unset=True) for spec in batch.jobs])
    return (await api.create("/jobs/batch", body, key, [{"jobs": own}, shared, clean_env]))["items"]


def _options(job: Job) -> dict[str, Any]:
    if isinstance(job, Mapping):
        return requests.given(job)
    if isinstance(job, list | tuple):
        return {"command": [os.fspath(part) if isinstance(part, os.PathLike) else part for part in job]}
    return {"command": job}


def _factored(jobs: list[dict[str, Any]]) -> dict[str, Any]:
    """The variables that all have are sent once. A shell's, a thousand times over, would pass the limit of a body."""
    envs = [job.get("env", {}) for job in jobs]
    common = {name: value for name, value in (envs or [{}])[0].items() if all(env.get(name) == value for env in envs)}
    for job, env in zip(jobs, envs, strict=True):
        job["env"] = {name: value for name, value in env.items() if name not in common}
    return {"jobs": jobs, "defaults": {"env": common}}
