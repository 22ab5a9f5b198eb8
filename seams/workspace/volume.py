"""The disk on which a worker keeps workspaces."""

from dataclasses import dataclass
from pathlib import Path

from seams.kernel import Service
from seams.records.options import Place
from seams.runtime.home import Home
from seams.runtime.job_user import JobUser
from seams.tools.definition import Folders


@dataclass(frozen=True)
class Volume(Service, name="volume"):
    name: str
    path: Path
    user: JobUser | None = None
    """Who owns its workspaces, if not the worker."""

    @classmethod
    def in_home(cls, home: Home, user: JobUser | None = None) -> "Volume":
        if user:
            return cls(f"{home.volume()}-jobs", user.folder / "workspaces", user)
        return cls(home.volume(), home.path / "workspaces")

    def folders(self, place: Place) -> Folders:
        """Where work that names a folder happens. Nothing is made."""
        if place.workspace:
            root = self.path / place.workspace
            return Folders(root, root / (place.cwd or ""))
        return Folders(Path(place.cwd or ""), Path(place.cwd or ""))

    def prepare(self, place: Place) -> Folders:
        """A workspace is made on first use. Any other folder must exist."""
        folders = self.folders(place)
        if place.workspace:
            folders.root.mkdir(parents=True, exist_ok=True)
            if self.user and folders.root.stat().st_uid != self.user.uid:
                self.user.take(folders.root)
        return folders
