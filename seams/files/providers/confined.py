"""This host's disk as confined work may see it.

A path is resolved first, and then opened name by name without following any symlink. So what was checked is what
is opened, even while a command swaps folders for links.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from seams.files import globs, text
from seams.files.definition import Access, Denied, FileError
from seams.records.options import SandboxMode

MAX_DEPTH = 100
MAX_IGNORE_LINES = 5000
# A confined command has its own of these, so the host's are not its to see.
_NOT_SHARED = ("/dev", "/proc", "/run", "/tmp")
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Zone(Enum):
    WRITABLE = auto()
    READABLE = auto()
    PROTECTED = auto()
    HIDDEN = auto()


class Gap(Enum):
    """Why a search did not see all of something, in the words that go before its path."""

    IGNORED = "Excluded by .gitignore, unless include_ignored is set"
    UNREADABLE = "Could not be read"
    TOO_DEEP = f"More than {MAX_DEPTH} levels down, and not entered"
    LINK = "Symlinks, followed only when given as the path"
    BINARY = "Binary, and not searched"
    UTF_16 = "UTF-16, and not searched"
    ENCODING = "Not UTF-8, so characters beyond ASCII are neither matched nor shown"
    LONG_LINE = f"Searched only in the first {text.LONGEST_LINE >> 20} MiB of a line"


@dataclass(frozen=True)
class Entry:
    """A name in an open folder."""

    folder: int
    path: Path
    zone: Zone
    status: os.stat_result | None
    """None if nothing has that name."""

    @property
    def name(self) -> str:
        return self.path.name or "."

    @property
    def is_folder(self) -> bool:
        return bool(self.status and stat.S_ISDIR(self.status.st_mode))

    @property
    def is_file(self) -> bool:
        return bool(self.status and stat.S_ISREG(self.status.st_mode))

    def open(self) -> BinaryIO:
        if self.status and not self.is_file:
            raise FileError(
                f"{self.path} is {'a folder. List it with glob' if self.is_folder else 'not a plain file'}."
            )
        return os.fdopen(os.open(self.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.folder), "rb")


Skip = Callable[[Gap, Entry], None]


class Disk:
    def __init__(self, access: Access, hidden: set[Path]) -> None:
        confinement = access.confinement
        self.cwd = Path(os.path.realpath(access.cwd))
        self._mode, self._root = confinement.mode, confinement.root(hidden)
        self._outermost = Zone.READABLE if confinement.confined else Zone.WRITABLE
        zones: dict[Path, Zone] = {}
        if confinement.confined:
            zones |= dict.fromkeys((Path(os.path.realpath(each)) for each in _NOT_SHARED), Zone.HIDDEN)
            zones[self._root] = Zone.READABLE if self._mode is SandboxMode.READ_ONLY else Zone.WRITABLE
            zones |= dict.fromkeys(confinement.protected(hidden), Zone.PROTECTED)
            zones |= dict.fromkeys(hidden, Zone.HIDDEN)
        self._by_path = zones
        # By identity too, since a disk that ignores letter case gives one folder many names.
        self._by_identity: dict[tuple[int, int], Zone] = {}
        for path, zone in zones.items():
            with suppress(OSError):
                status = path.stat()
                self._by_identity[status.st_dev, status.st_ino] = zone

    @contextmanager
    def find(self, name: str, *, write: bool = False, make_folders: bool = False) -> Iterator[Entry]:
        path = Path(os.path.realpath(self.cwd / os.path.expanduser(name)))
        nearest = next((each for each in (path, *path.parents) if each in self._by_path), None)
        self._permit(name, self._by_path[nearest] if nearest else self._outermost, write)
        with ExitStack() as opened:
            opened.callback(os.close, folder := os.open("/", _PASS_THROUGH))
            entry = self._entry(folder, Path("/"), self._outermost)
            for part in path.parts[1:]:
                if make_folders and not entry.status:
                    self._permit(name, entry.zone, write)
                    with suppress(FileExistsError):
                        os.mkdir(entry.name, dir_fd=folder)
                opened.callback(os.close, folder := os.open(entry.name, _PASS_THROUGH, dir_fd=folder))
                entry = self._entry(folder, entry.path / part, entry.zone)
            self._permit(name, entry.zone, write)
            yield entry

    def walk(self, start: Entry, include_ignored: bool, skip: Skip) -> Iterator[Entry]:
        """Everything below a folder, in order of name. Symlinks are listed and not followed."""
        inherited: list[globs.Rule] = []
        for above in reversed(start.path.parents):
            if not include_ignored and above.is_relative_to(self._root):
                with suppress(OSError, FileError), self.find(str(above / ".gitignore")) as entry:
                    inherited += _rules_in(entry)
        return self._below(start, None if include_ignored else inherited, MAX_DEPTH, skip)

    def _below(self, parent: Entry, rules: list[globs.Rule] | None, depth: int, skip: Skip) -> Iterator[Entry]:
        with ExitStack() as opened:
            try:
                folder = os.open(parent.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent.folder)
                opened.callback(os.close, folder)
                names = sorted(os.listdir(folder))
            except OSError:
                skip(Gap.UNREADABLE, parent)
                return
            if rules is not None and ".gitignore" in names:
                rules = rules + _rules_in(self._entry(folder, parent.path / ".gitignore", parent.zone))
            for name in names:
                entry = self._entry(folder, parent.path / name, parent.zone)
                if entry.zone is Zone.HIDDEN or name == ".git":
                    continue
                if rules and globs.is_ignored(entry.path.parts, entry.is_folder, rules):
                    skip(Gap.IGNORED, entry)
                else:
                    yield entry
                    if entry.is_folder and depth:
                        yield from self._below(entry, rules, depth - 1, skip)
                    elif entry.is_folder:
                        skip(Gap.TOO_DEEP, entry)

    def _entry(self, folder: int, path: Path, around: Zone) -> Entry:
        status, zone = None, self._by_path.get(path)
        with suppress(OSError):
            status = os.stat(path.name or ".", dir_fd=folder, follow_symlinks=False)
            zone = zone or self._by_identity.get((status.st_dev, status.st_ino))
        return Entry(folder, path, zone or around, status)

    def _permit(self, name: str, zone: Zone, write: bool) -> None:
        if zone is Zone.HIDDEN:
            raise Denied(f"The sandbox hides {name}. Work in {self._root}.")
        if write and zone is Zone.PROTECTED:
            raise Denied(f"Cannot write {name}: the sandbox protects git's hooks and settings, which run outside it.")
        if write and zone is not Zone.WRITABLE:
            allowed = "no writing" if self._mode is SandboxMode.READ_ONLY else f"writing only in {self._root}"
            raise Denied(f"Cannot write {name}: the sandbox is {self._mode}, which allows {allowed}.")


def _rules_in(entry: Entry) -> list[globs.Rule]:
    if entry.is_file and entry.zone is not Zone.HIDDEN:
        with suppress(OSError), entry.open() as file:
            lines = (line[:1000] for line in islice(text.Lines(file), MAX_IGNORE_LINES))
            return globs.rules(lines, len(entry.path.parent.parts))
    return []
