"""A route is all that a run needs of a worker. Runs with the same needs share one, and one Celery queue."""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

from seams.errors import InvalidInput
from seams.records.compatibility import ADDED, LABEL_PREFIX, added_in
from seams.records.options import JobSpec, RunOptions, SandboxMode
from seams.records.runs import Kind

# A route's text is indexed, and PostgreSQL's index entries end at about 2,700 bytes.
MAX_ROUTE_BYTES = 2000

# The first release cannot read a route with any other field, so a new need is spelled as a label.
_PLAIN_NEEDS = frozenset({"agent", "shell", "provider", "network", "secrets", "volume"})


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
    options: list[str] = field(default_factory=list)
    """Those of the run's options that not every release knows."""
    unknown: dict[str, Any] = field(default_factory=dict)
    """Needs that a later release has written, which no worker of this one can meet."""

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
            added_in(spec),
        )

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Route":
        rest = json.loads(text)
        needs = {name: rest.pop(name) for name in _PLAIN_NEEDS & rest.keys()}
        if rest.get("sandbox") in list(SandboxMode):
            needs["sandbox"] = SandboxMode(rest.pop("sandbox"))
        labels = rest.pop("labels", {})
        options = [name.removeprefix(LABEL_PREFIX) for name in labels if name.startswith(LABEL_PREFIX)]
        labels = {name: value for name, value in labels.items() if not name.startswith(LABEL_PREFIX)}
        return Route(Kind(rest.pop("kind")), labels=labels, options=options, unknown=rest, **needs)

    @property
    def text(self) -> str:
        """Its one spelling, which the ledger stores and a message carries."""
        needs = {name: getattr(self, name) for name in ("kind", "sandbox", *_PLAIN_NEEDS)}
        needs["labels"] = self.labels | {LABEL_PREFIX + name: "known" for name in self.options}
        stated = {name: need for name, need in needs.items() if need or need is False}
        return json.dumps(stated | self.unknown, sort_keys=True, separators=(",", ":"))

    @property
    def beyond_this_release(self) -> list[str]:
        return sorted({*self.options} - ADDED | self.unknown.keys())

    def checked(self) -> "Route":
        if len(self.text) > MAX_ROUTE_BYTES:
            raise InvalidInput(f"A run's labels and names of secrets may take {MAX_ROUTE_BYTES} bytes together.")
        return self


@lru_cache(maxsize=4096)
def queue_of(route: str) -> str:
    return f"seams.{Route.parse(route).kind}.{sha256(route.encode()).hexdigest()[:16]}"


PLAIN_JOBS = Route(Kind.JOB).text
"""The route of a job with no needs. Every worker knows it from its start, so it is never announced."""
