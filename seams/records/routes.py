"""A route says which workers may take a run. Runs with the same route share one Celery queue."""

import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from typing import Any

from seams.errors import InvalidInput
from seams.records.options import RunOptions, SandboxMode
from seams.records.resources import Resources

# A route's text is indexed, and PostgreSQL's index entries end at about 2,700 bytes.
MAX_ROUTE_BYTES = 2000

ADRIFT = "(snapshot)"
"""The volume of a folder that is between workers. None has that name, so one that keeps no snapshots declines it."""

# The first release cannot read a route with a field of another name, so anything new is spelled as a label.
_PLAIN = frozenset({"agent", "shell", "provider", "network", "secrets"})
_OPTION = "option:"
_WORKFLOW_LANE = "lane=workflow"
_RESOURCES = "option:resources"


class LaneName(StrEnum):
    JOB = "job"
    TURN = "turn"
    WORKFLOW = "workflow"

    @property
    def kind(self) -> "LaneName":
        """What routes, queues and messages call it. The first release dies on any but its own two."""
        return LaneName.JOB if self is LaneName.WORKFLOW else self


@dataclass(frozen=True)
class Requirements:
    """What a worker must have, or it can never take the run."""

    agent: str | None = None
    shell: str | None = None
    provider: str | None = None
    sandbox: SandboxMode | None = None
    network: bool | None = None
    labels: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """Those of the run's options that not every release knows."""
    unknown: dict[str, Any] = field(default_factory=dict)
    """What a later release has written, which no worker of this one can meet."""

    @property
    def hosts(self) -> tuple[()] | None:
        """A route says only that the run has `hosts`. Every list asks the same of a shell, so an empty one will do."""
        return () if "hosts" in self.options else None

    @classmethod
    def of(cls, spec: RunOptions, **more: Any) -> "Requirements":
        secrets = sorted(set(spec.secrets))
        return cls(sandbox=spec.sandbox, network=spec.network, labels=spec.labels, secrets=secrets, **more)


@dataclass(frozen=True)
class Capacity:
    """What the run takes up while it runs: a slot in one of a worker's lanes, and perhaps resources."""

    lane: LaneName
    resources: Resources = field(default_factory=Resources)


@dataclass(frozen=True)
class Affinity:
    """Where the run's files are. Unlike its requirements, this changes as a folder is bound or given up."""

    volume: str | None = None


@dataclass(frozen=True)
class Route:
    capacity: Capacity
    requirements: Requirements = Requirements()
    affinity: Affinity = Affinity()

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Route":
        """It never fails. Every role reads the routes of all queued runs, so one bad route would hold up the rest."""
        try:
            return Route._of(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            return Route(Capacity(LaneName.JOB), Requirements(unknown={f"route={text:.100}": True}))

    @staticmethod
    def _of(rest: dict[str, Any]) -> "Route":
        lane = LaneName(rest.pop("kind")) if rest["kind"] in (LaneName.JOB, LaneName.TURN) else LaneName.JOB
        affinity = Affinity(rest.pop("volume", None))
        needs = {name: rest.pop(name) for name in _PLAIN & rest.keys()}
        needs["secrets"] = list(needs.get("secrets", ()))
        if rest.get("sandbox") in list(SandboxMode):
            needs["sandbox"] = SandboxMode(rest.pop("sandbox"))
        labels = rest.pop("labels", {})
        resources = Resources(*map(int, labels.pop(_RESOURCES, "").split()))
        capacity = Capacity(LaneName.WORKFLOW if labels.pop(_OPTION + _WORKFLOW_LANE, None) else lane, resources)
        options = [name.removeprefix(_OPTION) for name in labels if name.startswith(_OPTION)]
        labels = {name: value for name, value in labels.items() if not name.startswith(_OPTION)}
        return Route(capacity, Requirements(labels=labels, options=options, unknown=rest, **needs), affinity)

    @property
    def text(self) -> str:
        """Its one spelling, which the ledger stores and a message carries."""
        required = self.requirements
        fields = {name: getattr(required, name) for name in ("sandbox", *_PLAIN)}
        options = required.options + [_WORKFLOW_LANE] * (self.capacity.lane is LaneName.WORKFLOW)
        fields["labels"] = required.labels | {_OPTION + name: "known" for name in options}
        if taken := self.capacity.resources:
            fields["labels"][_RESOURCES] = f"{taken.millicpus} {taken.memory} {taken.gpus}"
        fields |= {"kind": self.capacity.lane.kind, "volume": self.affinity.volume}
        stated = {name: value for name, value in fields.items() if value or value is False}
        return json.dumps(stated | required.unknown, sort_keys=True, separators=(",", ":"))

    @property
    def volume(self) -> str | None:
        """The one that a worker must mount. Any may take a folder that is adrift."""
        return None if self.affinity.volume == ADRIFT else self.affinity.volume

    def on(self, volume: str | None) -> "Route":
        return replace(self, affinity=Affinity(volume))

    def requiring(self, options: list[str]) -> "Route":
        return replace(self, requirements=replace(self.requirements, options=[*self.requirements.options, *options]))

    def checked(self) -> "Route":
        if len(self.text) > MAX_ROUTE_BYTES:
            raise InvalidInput(f"A run's labels and names of secrets may take {MAX_ROUTE_BYTES} bytes together.")
        return self


@lru_cache(maxsize=4096)
def queue_of(route: str) -> str:
    return f"seams.{Route.parse(route).capacity.lane.kind}.{sha256(route.encode()).hexdigest()[:16]}"


PLAIN_JOBS = Route(Capacity(LaneName.JOB)).text
"""The route of a job that requires nothing. Every worker knows it from its start, so it is never announced."""
