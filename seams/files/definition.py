"""The files seam.

Every provider promises:

- A request reaches what a command under the same confinement would, and no more, whatever symlinks say or become.
- A write happens whole or not at all, and keeps the file's permissions, line ends and byte-order mark.
- Memory and time are bounded whatever the file or the pattern. A result that is not complete says so.
- Whatever the caller can mend raises `FileError`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from seams.errors import SeamsError
from seams.kernel import Service
from seams.records.images import ImageFile
from seams.sandbox.definition import Confinement
from seams.shell.definition import World

MAX_EDIT_BYTES = 16 << 20
MAX_EXCERPT_BYTES = 14_000
"""With its line numbers, so that an excerpt is shown whole instead of being spilled."""
MAX_SHOWN_LINE = 2000
MAX_PATTERN = 1000
MAX_RESULTS = 1000


class FileError(SeamsError):
    pass


class Denied(FileError):
    """The confinement refuses it."""


class NotText(FileError):
    """The file is binary. It may be an image."""


@dataclass(frozen=True)
class Access:
    confinement: Confinement
    cwd: Path
    """Where relative paths start."""


@dataclass(frozen=True)
class Excerpt:
    first: int
    """The number of the first line, from 1."""
    lines: list[str]
    more: bool
    remarks: tuple[str, ...] = ()
    """Where the lines differ from what the file holds."""


@dataclass(frozen=True)
class Search:
    path: str = "."
    glob: str = "**"
    """Without a slash it matches names at any depth. After a `!`, all that it does not match."""
    include_ignored: bool = False
    """Also what `.gitignore` files exclude."""
    limit: int = MAX_RESULTS


@dataclass(frozen=True)
class Grep:
    pattern: str
    ignore_case: bool = False
    context: int = 0
    files_only: bool = False


@dataclass(frozen=True)
class Hit:
    path: str
    """Relative to `cwd` where it lies below that."""
    line: int | None = None
    text: str = ""
    matched: bool = True
    """False for a line of context."""


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    stopped: str | None = None
    """Why the search ended early."""
    remarks: tuple[str, ...] = ()
    """What it could not look at."""


class Files(Service, ABC, name="files"):
    world: World = World.HOST

    @abstractmethod
    async def read(self, access: Access, path: str, first: int = 1, count: int = 2000) -> Excerpt: ...

    async def image(self, access: Access, path: str) -> ImageFile | None:
        """The image in a file for which `read` raised `NotText`. None if it holds none."""
        return None

    @abstractmethod
    async def write(self, access: Access, path: str, text: str) -> str | None:
        """Makes the folders above it too. Returns a remark if the file is now not just what the caller may think."""

    @abstractmethod
    async def edit(self, access: Access, path: str, old: str, new: str, every: bool = False) -> int:
        """Replace `old`, which must occur exactly once unless `every`. Returns how many were replaced."""

    @abstractmethod
    async def glob(self, access: Access, search: Search) -> Found: ...

    @abstractmethod
    async def grep(self, access: Access, search: Search, grep: Grep) -> Found: ...
