"""Finding what has changed in a folder since it was last read, by its files' status, as git's index does.

The folder may change meanwhile, and no link is ever followed. A file that changes while it is read is read again. If
it never holds still, the last reading is kept, and the next scan reads it again.
"""

import errno
import os
import posixpath
import re
import stat
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from operator import attrgetter

from seams.errors import SeamsError, TooLarge
from seams.records.files import OWN_FOLDER
from seams.runtime.atomic_files import DRAFT
from seams.spill.packs import CHUNK, hash_of
from seams.workspace.folders import Folder
from seams.workspace.ignore_rules import (
    GIT,
    GITIGNORE,
    MAX_RULES_BYTES,
    MAX_TRACKED,
    SEAMSIGNORE,
    Rules,
    tracked_in,
    weight,
)
from seams.workspace.manifest import MAX_NAMED, MAX_SECRETS, WITHHELD, Item, LeftOut

MAX_ITEMS = 200_000
MAX_DEPTH = 200
_MAX_GIT_INDEX = 2**27
_READINGS = 3
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

Stamp = tuple[int, ...]
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_mode", "st_ino")


def settled(stamp: Stamp, now: int) -> Stamp:
    """A change within the same tick of the file system's clock would not show, so a fresh stamp is worth nothing."""
    tick = 20_000_000 if stamp[0] % 10**9 else 2 * 10**9
    return stamp if stamp[0] < now - tick else ()


@dataclass
class Directory:
    """What a scan remembers of one folder in the tree."""

    stamp: Stamp = ()
    names: dict[str, bool] = field(default_factory=dict)
    """Each with whether it is a folder."""
    rules: Rules | None = None
    ignored: frozenset[str] = frozenset()
    in_ignored: bool = False
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    stamps: list[Stamp] = field(default_factory=list)
    """Of `files`."""
    times: list[int] | None = None
    """When each of them last changed, if all the stamps are settled."""
    bytes: int = 0


@dataclass(frozen=True)
class _Scope:
    rules: Rules = field(default_factory=Rules)
    repository: str | None = None
    ignored: bool = False
    """It was entered only for what git tracks in it."""
    in_git: bool = False


class Scan:
    """`walk` finds the files to read, and `read` yields their blobs. `changes` then says how `items` is out of date."""

    def __init__(
        self,
        folder: Folder,
        items: Mapping[str, Item],
        before: Mapping[str, Directory],
        tracked: dict[str, tuple[Stamp, set[str]]],
        secrets: Sequence[bytes],
    ) -> None:
        self._folder, self._items, self._before, self._tracked = folder, items, before, tracked
        self._secrets, self._now = secrets, time.time_ns()
        self.directories: dict[str, Directory] = {}
        self.changes: dict[str, Item | None] = {}
        self._unread: dict[str, list[int]] = {}
        self._left_out: list[str] = []
        self._repositories: dict[str, set[str]] = {}
        self._count = self._bytes = self._tracked_weight = 0

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(tuple(sorted(self._left_out)[:MAX_NAMED]), len(self._left_out))

    def walk(self, cap: int, ignoring: bool = True) -> None:
        self._cap, self._ignoring = cap, ignoring
        with self._folder.opened() as top:
            self._visit(top, "", _Scope(), 0)
        for path in self._tracked.keys() - self._repositories.keys():
            del self._tracked[path]
        for path in self._before.keys() - self.directories.keys():
            self._forget(path, self._before[path].files)
            if path in self._items and self._items[path].type == "folder":
                self.changes[path] = None

    def choose(self, paths: Sequence[str]) -> None:
        """In place of `walk`, for those files and empty folders alone."""
        for path in paths:
            parent, _, name = path.rpartition("/")
            directory = self.directories.setdefault(parent, Directory())
            self._unread.setdefault(parent, []).append(len(directory.files))
            directory.files.append(name)
            directory.stamps.append(())

    def _forget(self, parent: str, names: Sequence[str] | set[str]) -> None:
        for name in names:
            if (path := posixpath.join(parent, name)) in self._items:
                self.changes.setdefault(path, None)

    def _visit(self, fd: int, path: str, scope: _Scope, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise TooLarge(f"its folders are nested more than {MAX_DEPTH} deep")
        status, old = os.fstat(fd), self._before.get(path) or Directory()
        prefix, names = f"{path}/" if path else "", old.names
        if stamp_of(status) != old.stamp:
            with os.scandir(fd) as found:
                names = {each.name: each.is_dir(follow_symlinks=False) for each in found}
            names = {name: names[name] for name in sorted(names) if not _passing(name, path, scope.in_git)}
        if self._ignoring and not scope.in_git and (GIT in names or GITIGNORE in names or SEAMSIGNORE in names):
            scope = self._entered(fd, path, names, scope, depth)
        same = names is old.names and (scope.rules is old.rules or scope.rules == old.rules)
        if same and not (old.ignored or scope.ignored or old.in_ignored) and old.times == _times(old.files, fd):
            new = old
        else:
            new = Directory(settled(stamp_of(status), self._now), names, scope.rules, old.ignored, scope.ignored)
            self._sort_out(path, new, scope, same)
            self._compare(fd, path, old, new)
            if path and self._items.get(path) != (item := Item(path, "folder", status.st_mode & 0o777)):
                self.changes[path] = item
        self._add(path, new)
        for name in new.folders:
            inner = scope
            if name == GIT:
                inner = _Scope(in_git=True)
            elif name in new.ignored:
                inner = _Scope(scope.rules, scope.repository, ignored=True)
            self._descend(fd, name, prefix + name, inner, depth + 1)

    def _sort_out(self, path: str, new: Directory, scope: _Scope, same_matches: bool) -> None:
        names, prefix, above = new.names, f"{path}/" if path else "", path.split("/") if path else []
        if not same_matches:
            new.ignored = frozenset(n for n in names if n != GIT and scope.rules.ignores(above, n, names[n]))
        out = {name for name in (names if scope.ignored else new.ignored) if not self._tracks(scope, prefix + name)}
        self._left_out += [prefix + name + "/" * names[name] for name in out]
        new.files = [name for name, is_folder in names.items() if not is_folder and name not in out]
        new.folders = [name for name, is_folder in names.items() if is_folder and name not in out]

    def _descend(self, parent: int, name: str, path: str, scope: _Scope, depth: int) -> None:
        try:
            fd = os.open(name, _OPEN | os.O_DIRECTORY, dir_fd=parent)
        except OSError as error:
            return self._missed(f"{path}/", error)
        try:
            return self._visit(fd, path, scope, depth)
        finally:
            os.close(fd)

    def _missed(self, path: str, error: OSError) -> None:
        if isinstance(error, PermissionError):
            self._left_out.append(path)
        elif error.errno not in _GONE:
            raise error

    def _compare(self, fd: int, path: str, old: Directory, new: Directory) -> None:
        if new.names is old.names and new.files == old.files and old.times == _times(new.files, fd):
            new.stamps, new.times, new.bytes = old.stamps, old.times, old.bytes
        else:
            stamps = [_stamp_if_there(name, fd) for name in new.files]
            known = dict(zip(old.files, old.stamps, strict=True))
            self._forget(path, known.keys() - new.files)
            self._unread[path] = [at for at, it in enumerate(stamps) if not it or it != known.get(new.files[at])]
            new.stamps, new.bytes = stamps, sum(each[2] for each in stamps if each)

    def _add(self, path: str, new: Directory) -> None:
        self.directories[path] = new
        self._count, self._bytes = self._count + len(new.files) + 1, self._bytes + new.bytes
        if self._count > MAX_ITEMS:
            raise TooLarge(f"it has more than {MAX_ITEMS:,} files and folders")
        if self._bytes > self._cap:
            raise TooLarge(f"it has more than {self._cap:,} bytes, which is SEAMS_SNAPSHOT_CAP")

    def _entered(self, fd: int, path: str, names: Mapping[str, bool], scope: _Scope, depth: int) -> _Scope:
        """The rules of one repository do not reach into another."""
        git, seams = () if GIT in names else scope.rules.git, scope.rules.seams
        if GITIGNORE in names:
            git += ((depth, _content(GITIGNORE, fd, MAX_RULES_BYTES)),)
        if SEAMSIGNORE in names:
            seams += ((depth, _content(SEAMSIGNORE, fd, MAX_RULES_BYTES)),)
        if GIT in names:
            return _Scope(Rules(git, seams), path)
        return _Scope(Rules(git, seams), scope.repository, scope.ignored)

    def _tracks(self, scope: _Scope, path: str) -> bool:
        if (top := scope.repository) is None:
            return False
        if top not in self._repositories:
            self._repositories[top] = set()
            with suppress(SeamsError, OSError, ValueError):  # a `.git` that is a file may hold anything, even a NUL
                self._repositories[top] = self._read_index(top)
            self._tracked_weight += weight(self._repositories[top])
            if self._tracked_weight > MAX_TRACKED:
                self._tracked.clear()
                raise TooLarge(f"the paths that git tracks in it take more than {MAX_TRACKED >> 20} MiB")
        return (path[len(top) + 1 :] if top else path) in self._repositories[top]

    def _read_index(self, top: str) -> set[str]:
        with self._folder.opened(top) as fd:
            elsewhere = os.fsdecode(_content(GIT, fd, 4096)).removeprefix("gitdir:").strip()  # as in a submodule
        place = os.path.relpath(self._folder.path / top / (elsewhere or GIT), self._folder.path)
        if place.split("/")[0] == "..":
            return set()
        with self._folder.opened(place) as fd:
            stamp = stamp_of(os.lstat("index", dir_fd=fd))
            if top not in self._tracked or self._tracked[top][0] != stamp:
                size = 32 if re.search(rb"(?i)objectformat\s*=\s*sha256", _content("config", fd, 2**20)) else 20
                parts = ["index", *(name for name in os.listdir(fd) if name.startswith("sharedindex."))]
                paths = tracked_in((_content(name, fd, _MAX_GIT_INDEX) for name in parts), size, MAX_TRACKED)
                self._tracked[top] = settled(stamp, self._now), paths
        return self._tracked[top][1]

    def read(self) -> Iterator[tuple[str, bytes]]:
        for parent, places in self._unread.items():
            directory, unread = self.directories[parent], set(places)
            with suppress(_Moved), self._folder.opened(parent, _Moved) if places else nullcontext(0) as fd:
                for at in places:
                    path = posixpath.join(parent, directory.files[at])
                    item, directory.stamps[at] = yield from self._read(fd, directory.files[at], path)
                    if item != self._items.get(path) or path in self.changes:
                        self.changes[path] = item
                    unread.remove(at)
            for at in unread:
                directory.stamps[at] = ()
                self._forget(parent, [directory.files[at]])
            if all(directory.stamps):
                directory.times = [stamp[0] for stamp in directory.stamps]

    def _read(self, parent: int, name: str, path: str) -> Generator[tuple[str, bytes], None, tuple[Item | None, Stamp]]:
        try:
            status = os.lstat(name, dir_fd=parent)
            if stat.S_ISLNK(status.st_mode):
                link = Item(path, "link", 0o777, target=os.readlink(name, dir_fd=parent))
                return link, settled(stamp_of(status), self._now)
            if stat.S_ISDIR(status.st_mode):
                return Item(path, "folder", status.st_mode & 0o777), ()
            if not stat.S_ISREG(status.st_mode):
                raise PermissionError
            fd = os.open(name, _OPEN, dir_fd=parent)
        except OSError as error:
            self._missed(path, error)
            return None, ()
        try:
            for _ in range(_READINGS):
                now, status = time.time_ns(), os.fstat(fd)
                if not stat.S_ISREG(status.st_mode):
                    return None, ()
                item = yield from self._reading(fd, path, status)
                if stamp_of(os.fstat(fd)) == stamp_of(status):
                    return item, settled(stamp_of(status), now)
            return item, ()
        finally:
            os.close(fd)

    def _reading(self, fd: int, path: str, status: os.stat_result) -> Generator[tuple[str, bytes], None, Item]:
        old, blobs, size, tail = self._items.get(path), list[str](), 0, b""
        stored, places = set(old.blobs if old else ()), set[tuple[int, int]]()
        while data := os.pread(fd, min(CHUNK, status.st_size - size), size):
            blobs.append(hash := hash_of(data))
            if hash not in stored:
                yield hash, data
            if self._secrets:
                places |= _places_of(self._secrets, tail + data, size - len(tail))
                tail = data[-max(map(len, self._secrets)) :]
            size += len(data)
            places = _bounded(places)
            if len(data) < CHUNK:  # if it was cut short and grows again, only its last blob may still be short
                break
        if old and old.blobs == tuple(blobs):  # the worker that read it before may have known other secrets
            places = _bounded(places | {(start, end) for start, end in old.secrets})
        mode = status.st_mode & 0o777
        return Item(path, "file", mode, status.st_mtime_ns, size, tuple(blobs), None, tuple(sorted(places)))


class _Moved(Exception):
    """A folder is no longer where the walk found it."""


def _passing(name: str, parent: str, in_git: bool) -> bool:
    """A lock of git's would stop it for good in a copy, where no process holds that."""
    return name.startswith(DRAFT) or (name == OWN_FOLDER and not parent) or (in_git and name.endswith(".lock"))


def _times(names: Sequence[str], parent: int) -> list[int]:
    """Most of a scan's time goes here. In a folder whose names have not changed, every change moves one of these."""
    lstat = os.lstat
    try:
        return [lstat(name, dir_fd=parent).st_ctime_ns for name in names]
    except OSError:
        return []


def _stamp_if_there(name: str, parent: int) -> Stamp:
    try:
        return stamp_of(os.lstat(name, dir_fd=parent))
    except OSError:
        return ()


def _content(name: str, parent: int, limit: int) -> bytes:
    """Nothing, unless it is a file that can be read."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.lstat(name, dir_fd=parent)).st_mode):
            with open(os.open(name, _OPEN, dir_fd=parent), "rb") as file:
                return file.read(min(limit, status.st_size)) or b""
    return b""


def _bounded(places: set[tuple[int, int]]) -> set[tuple[int, int]]:
    return set(WITHHELD) if len(places) > MAX_SECRETS or places.issuperset(WITHHELD) else places


def _places_of(secrets: Sequence[bytes], data: bytes, offset: int) -> set[tuple[int, int]]:
    found = set()
    for secret in filter(None, secrets):
        at = data.find(secret)
        while at >= 0:
            found.add((offset + at, offset + at + len(secret)))
            at = data.find(secret, at + len(secret))
    return found
