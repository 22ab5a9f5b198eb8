"""Taking files out of a folder and laying them out in one, without ever following a symlink.

What is in the folder may be an agent's doing, and may change meanwhile. So each file is reached name by name from the
folder's descriptor, and no link can lead a read or a write outside.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from seams.errors import Conflict, InvalidInput, TooLarge
from seams.records.files import MAX_FILES, PIECE, Entry
from seams.runtime import atomic_files

Names = tuple[str, ...]

_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_PLAIN = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def remark(self) -> str | None:
        if not self.left_out:
            return None
        names = ", ".join(ascii(path)[:200] for path in self.left_out[:3])
        more = f" and {len(self.left_out) - 3:,} more" if self.left_out[3:] else ""
        return f"Left out {names}{more}: links that lead outside, special files and unusable names are not kept."


def entry_of(path: str, status: os.stat_result, target: str | None = None) -> Entry:
    if not (target or stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise InvalidInput(f"{path} is neither a file nor a folder.")
    type = "link" if target else "folder" if stat.S_ISDIR(status.st_mode) else "file"
    facts = {"mode": status.st_mode & 0o777, "modified": min(max(status.st_mtime, 0), 2**33), "target": target}
    return Entry.parse({"path": path, "type": type, "bytes": status.st_size if type == "file" else 0} | facts)


def pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, `PIECE` at a time."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= PIECE:
            yield bytes(held[:PIECE])
            del held[:PIECE]
    if held:
        yield bytes(held)


class Folder:
    """The folder `within`, below `top`. Only `top` itself may be reached through a link."""

    def __init__(self, top: Path, *within: str, synced: bool = True) -> None:
        """A folder that no run uses after a loss of power need not be `synced`, which takes milliseconds a file."""
        self._synced = synced
        self._top, self._within, self.path = top, within, top.joinpath(*within)

    def listing(self, wanted: Callable[[Names], bool] = bool, may_hold_some: Callable[[Names], bool] = bool) -> Listing:
        found, pending = Listing(), list[Names]([()])
        while pending:
            with os.scandir(self.path.joinpath(*(folder := pending.pop()))) as scan:
                children = list(scan)
            if folder and not children and wanted(folder):
                self._note(found, folder)
            for child in children:
                names = (*folder, child.name)
                if child.is_dir(follow_symlinks=False):
                    pending += [names] if may_hold_some(names) else []
                elif wanted(names):
                    self._note(found, names)
        found.entries.sort(key=lambda entry: entry.path)
        return found

    def _note(self, found: Listing, names: Names) -> None:
        path = self.path.joinpath(*names)
        try:
            found.entries.append(
                entry_of("/".join(names), path.lstat(), os.readlink(path) if path.is_symlink() else None)
            )
        except InvalidInput:
            found.left_out.append("/".join(names))
        if len(found.entries) > MAX_FILES:
            raise TooLarge(f"There are more than {MAX_FILES:,} files. Choose fewer, or pack them with tar.")

    def read(self, path: str, size: int) -> Iterator[bytes]:
        """A file's first `size` bytes."""
        if not size:
            return
        with (
            self._beside(path) as (parent, name),
            open(os.open(name, os.O_RDONLY | _PLAIN, dir_fd=parent), "rb") as file,
        ):
            while size:
                if not (chunk := file.read(min(size, 2**20))):
                    raise Conflict(f"{path} changed while it was being read. Try again when nothing writes to it.")
                size -= len(chunk)
                yield chunk

    @contextmanager
    def writing(self, path: str, mode: int = 0o644, modified: float | None = None) -> Iterator[Callable[[bytes], int]]:
        """The file appears whole, or not at all."""
        with (
            self._beside(path, make=True) as (parent, name),
            atomic_files.replacing(name, dir_fd=parent, synced=self._synced) as file,
        ):
            yield file.write
            file.flush()
            written = file.fileno() if _BY_DESCRIPTOR else file.name
            os.chmod(written, mode)
            if modified is not None:
                os.utime(written, (modified, modified))

    def remove(self, path: str) -> None:
        with self._beside(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    @contextmanager
    def unpacking(self, entries: Sequence[Entry]) -> Iterator[Callable[[bytes], None]]:
        """Gives a function to call with the files' bytes, end to end. It replaces files of the same names."""
        laying = self._lay_out(entries)

        def feed(data: bytes) -> None:
            with suppress(StopIteration):
                next(laying)
                laying.send(data)

        try:
            yield feed
            if next(laying, "done") != "done":
                raise Conflict("The kept files end sooner than their list says.")
        finally:
            laying.close()

    def _lay_out(self, entries: Sequence[Entry]) -> Generator[None, bytes | None, None]:
        held = memoryview(b"")
        for entry in entries:
            if entry.target:
                with (
                    self._beside(entry.path, make=True) as (parent, name),
                    atomic_files.drafted(name, parent, synced=self._synced) as draft,
                ):
                    os.symlink(entry.target, draft, dir_fd=parent)
            elif entry.type == "folder":
                with self._beside(entry.path, make=True) as (parent, name), suppress(FileExistsError):
                    os.mkdir(name, entry.mode | 0o700, dir_fd=parent)
            else:
                with self.writing(entry.path, entry.mode, entry.modified) as write:
                    left = entry.bytes
                    while left:
                        held = held or memoryview((yield) or b"")
                        written = write(held[:left])  # type: ignore[arg-type]
                        held, left = held[written:], left - written

    @contextmanager
    def opened(self, path: str = "", if_gone: type[Exception] | None = None, *, make: bool = False) -> Iterator[int]:
        """The descriptor of a folder in it."""
        with ExitStack() as opened:
            try:
                parent, _ = opened.enter_context(self._beside(f"{path}/." if path else ".", make))
            except InvalidInput as error:
                if if_gone and isinstance(error.__context__, FileNotFoundError | NotADirectoryError):
                    raise if_gone from None
                raise
            assert parent is not None
            own = os.dup(parent)
        try:
            yield own
        finally:
            os.close(own)

    @contextmanager
    def _beside(self, path: str, make: bool = False) -> Iterator[tuple[int | None, str]]:
        """The descriptor of the folder that holds `path`, and its name there. On Windows, None and its whole path."""
        *folders, name = *self._within, *path.split("/")
        try:
            with ExitStack() as opened:
                if _BY_DESCRIPTOR:
                    opened.callback(os.close, parent := os.open(self._top, os.O_RDONLY))
                    for folder in folders:
                        opened.callback(os.close, parent := _enter(parent, folder, make))
                    yield parent, name
                else:
                    yield None, str(self._checked(folders, name, make))
        except OSError as error:
            blocked = error.errno in (errno.ELOOP, errno.ENOTDIR)
            cause = "a link or a file stands where a folder should" if blocked else error.strerror
            raise InvalidInput(f"Cannot use {path!r:.300} in {self.path}: {cause}.") from None

    def _checked(self, folders: Sequence[str], name: str, make: bool) -> Path:
        if any(PureWindowsPath(each).name != each or ":" in each or not each.strip(". ") for each in (*folders, name)):
            raise OSError(errno.EINVAL, "Windows has no such names")
        path = self._top.resolve()
        for folder in folders:
            if (path := path / folder).resolve() != path:
                raise OSError(errno.ELOOP, "")
            if make:
                path.mkdir(exist_ok=True)
        return path / name


def _enter(parent: int, folder: str, make: bool) -> int:
    if make:
        with suppress(FileExistsError):
            os.mkdir(folder, dir_fd=parent)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def remove_tree(top: Path) -> None:
    shutil.rmtree(top, ignore_errors=True)
    if top.is_symlink() or not top.exists():
        return
    # Go's module cache, for one, makes its folders read-only.
    with suppress(OSError):
        _unlock(top)
        for parent, folders, _ in os.walk(top):
            for name in folders:
                _unlock(Path(parent, name))
    shutil.rmtree(top, ignore_errors=True)


def _unlock(folder: Path) -> None:
    """None is locked to root, who would otherwise follow a link that a job puts in its place just then."""
    if not folder.is_symlink() and folder.exists() and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(0o700)
