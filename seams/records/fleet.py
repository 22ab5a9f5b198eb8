"""Workers, as they describe themselves, and the service as a whole."""

from typing import Any, Literal

from pydantic import AwareDatetime

from seams.records.base import Record
from seams.records.ids import WorkerId


class PluginFacts(Record):
    id: str
    plugin: str
    status: Literal["active", "pending", "failed", "disabled"]
    reason: str | None = None
    """What a pending plugin waits for, or why it failed or is not in use. Of an active one, its warnings, by line."""
    priority: int = 0
    source: str | None = None
    """The file and line of its row."""
    config: dict[str, Any] = {}
    """As written, with `${VAR}` not expanded and keys and passwords hidden."""
    children: list["PluginFacts"] = []


class ProviderFacts(Record):
    name: str
    shell: str
    world: str
    sandbox_mode: str | None = None
    adoptable: bool
    unavailable: str | None = None
    """Why it cannot work on this host."""


class AgentFacts(Record):
    name: str
    model: str | None = None
    sandbox: str | None = None
    tools: list[str] = []
    unavailable: str | None = None


class WorkerFacts(Record):
    version: str = ""
    host: str = ""
    pid: int = 0
    labels: dict[str, str] = {}
    volume: str = ""
    secrets: list[str] = []
    """Their names."""
    job_slots: int = 0
    turn_slots: int = 0
    workflow_slots: int = 0
    cpus: float = 0
    memory: int = 0
    gpus: list[str] = []
    """The devices, as CUDA_VISIBLE_DEVICES names them."""
    reserved: bool = False
    """It takes only runs that ask for a label or a GPU."""
    providers: list[ProviderFacts] = []
    agents: list[AgentFacts] = []
    plugins: list[PluginFacts] = []
    snapshots: bool = False
    """It takes and reads snapshots, which a worker of the first release does not."""
    unsent: int = 0
    """While it drains: how many ended jobs have output that is on this worker alone."""
    drained: bool | None = None
    """It drains, runs nothing, and has stored all output. Null from a worker that does not say."""


class Worker(WorkerFacts):
    id: WorkerId
    name: str
    started_at: AwareDatetime
    draining: bool = False
    jobs: int = 0
    """How many it runs now."""
    turns: int = 0


class Workspace(Record):
    name: str
    volume: str
    workers: list[str] = []
    """The names of the live workers that mount its volume."""
    created_at: AwareDatetime
    last_used_at: AwareDatetime
    """When a run last started in it."""


class Disk(Record):
    """Bytes in use."""

    ledger: int
    spills: int


class Status(Record):
    version: str
    ledger: str
    """Its URL, without the password; the same for `broker` and `spill`."""
    broker: str
    broker_reachable: bool
    spill: str
    workers: int
    schedulers: int
    runs: dict[str, int]
    """How many are waiting, queued and running."""
    disk: Disk | None = None
    """Only when it is asked for, since it takes a pass over every spill."""
