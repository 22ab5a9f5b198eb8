"""Many jobs in one request."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field, model_validator

from seams.records.base import Request, fresh
from seams.records.options import JobSpec

MAX_JOBS = 1000
MAX_EXPANDED_BYTES = 64 * 2**20
TOO_MANY = f"a batch has at most {MAX_JOBS:,} jobs. Send several, or use a workflow's `for_each`."


def over(defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A job's own options win. Its variables and labels are added to the others."""
    both = (name for name in ("env", "labels") if all(isinstance(each.get(name), dict) for each in (defaults, own)))
    return {**defaults, **own, **{name: defaults[name] | own[name] for name in both}}


class JobBatch(Request):
    """All of its jobs are accepted, or none."""

    jobs: list[JobSpec] = Field(max_length=MAX_JOBS)
    defaults: dict[str, Any] = fresh({})
    """Options for each job that does not give them itself. `env` and `labels` are merged."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, list):
            raise ValueError('the body is an object, with the list under "jobs".')
        if not (isinstance(given, dict) and isinstance(jobs := given.get("jobs"), list)):
            return given
        if len(jobs) > MAX_JOBS:
            raise ValueError(f"jobs: {TOO_MANY}")
        if bare := next((number for number, job in enumerate(jobs, 1) if isinstance(job, str | list)), None):
            raise ValueError(f'jobs, item {bare}: a job is an object, as in {{"command": "make"}}.')
        if not isinstance(defaults := given.get("defaults"), dict):
            return given
        if stray := defaults.keys() - JobSpec.model_fields.keys():
            raise ValueError(f"defaults.{min(stray):.100}: unknown field")
        if len(json.dumps(defaults, default=str)) * len(jobs) > MAX_EXPANDED_BYTES:
            raise ValueError(f"defaults: in every job, they would take over {MAX_EXPANDED_BYTES >> 20} MiB in all.")
        return given | {"jobs": [over(defaults, job) if isinstance(job, dict) else job for job in jobs]}
