"""A route is all that a run needs of a worker. Runs with the same needs share one, and one Celery queue."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256

from seams.errors import InvalidInput
from seams.records.options import JobSpec, RunOptions, SandboxMode
from seams.records.runs import Kind

# A route's text is indexed, and PostgreSQL's index entries end at about 2,700 bytes.
MAX_ROUTE_BYTES = 2000


@dataclass(frozen=True)
class Route:
    kind: Kind
    agent: str | None = None
    shell: str | None = None
    provider: str | None = None
    sandbox: SandboxMode | None = None
    network: bool | None = None
    labels: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    volume: str | None = None

    @classmethod
    def of(cls, spec: RunOptions, agent: str | None, volume: str | None) -> "Route":
        job = spec if isinstance(spec, JobSpec) else None
        return cls(
            Kind.JOB if job else Kind.TURN,
            agent,
            job.shell if job and job.shell != "bash" else None,
            job.provider if job else None,
            spec.sandbox,
            spec.network,
            spec.labels,
            sorted(set(spec.secrets)),
            volume,
        )

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Route":
        needs = json.loads(text)
        sandbox = needs.pop("sandbox", None)
        return Route(Kind(needs.pop("kind")), sandbox=sandbox and SandboxMode(sandbox), **needs)

    @property
    def text(self) -> str:
        """Its one spelling, which the ledger stores and a message carries."""
        needs = {name: need for name, need in vars(self).items() if need or need is False}
        return json.dumps(needs, sort_keys=True, separators=(",", ":"))

    def checked(self) -> "Route":
        if len(self.text) > MAX_ROUTE_BYTES:
            raise InvalidInput(f"A run's labels and names of secrets may take {MAX_ROUTE_BYTES} bytes together.")
        return self


@lru_cache(maxsize=4096)
def queue_of(route: str) -> str:
    return f"seams.{Route.parse(route).kind}.{sha256(route.encode()).hexdigest()[:16]}"


PLAIN_JOBS = Route(Kind.JOB).text
"""The route of a job with no needs. Every worker knows it from its start, so it is never announced."""
