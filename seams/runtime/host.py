"""The process that a plugin tree runs in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from seams.kernel import Service
from seams.runtime.job_user import JobUser
from seams.runtime.machine import Machine
from seams.runtime.settings import Settings


@dataclass(frozen=True)
class Host(Service, name="host"):
    """Provided at the root of every tree, before any plugin is mounted."""

    settings: Settings
    name: str
    state: Path
    """A folder of this process's alone, which a worker restarted under the same name gets again."""
    labels: Mapping[str, str] = field(default_factory=dict)
    patches: Sequence[Path] = ()
    """The files that changed its composition, which may hold keys."""
    keys: Collection[str] = field(default=(), repr=False)
    """The API keys and tokens in its composition. A provider of secrets masks them."""
    job_user: JobUser | None = None
    """Whom commands on this host run as, if not the worker's own user."""
    machine: Machine = field(default_factory=Machine)

    @property
    def shared_state(self) -> Path:
        """Like `state`, for what commands must be able to reach."""
        return self.job_user.folder / "workers" / self.name if self.job_user else self.state
