"""Writing a snapshot's items into a folder, without following a link, and with one sync for all of them."""

import os
import posixpath
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from seams.errors import InvalidInput
from seams.runtime.atomic_files import DRAFT, sync_file_system
from seams.workspace.folders import Folder
from seams.workspace.manifest import Item
from seams.workspace.scan import Directory, settled, stamp_of

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW

Part = tuple[Item, int]
"""An item, and which of its blobs. An item without blobs has the one part 0."""


class Layout:
    """Unless the folder is `unseen`, each file is a draft until all are written, so that none ever appears in part."""

    def __init__(self, folder: Folder, *, unseen: bool, synced: bool) -> None:
        self._folder, self._unseen, self._synced = folder, unseen, synced
        self._opened, self._path = ExitStack(), "."
        self._at: tuple[str, int] | None = None
        self._file: int | None = None
        self._drafts: dict[str, str] = {}
        self._modes: list[Item] = []
        self.directories: dict[str, Directory] = {}

    def _enter(self, parent: str) -> int:
        if not self._at or self._at[0] != parent:
            self._at = None
            self._opened.close()
            self._at = parent, self._opened.enter_context(self._folder.opened(parent, make=True))
        return self._at[1]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidInput(f"Cannot use {self._path!r:.300} in {self._folder.path}: {error.strerror}.") from None

    def write(self, parts: Sequence[Part], blobs: Mapping[str, bytes]) -> None:
        with self._explained():
            for item, number in parts:
                self._path = item.path
                if item.type != "folder":
                    self._write(item, number, blobs)
                elif self._unseen:
                    self._enter(item.path)
                    self._modes.append(item)
                    self.directories.setdefault(item.path, Directory())
                else:
                    parent, _, name = item.path.rpartition("/")
                    with suppress(FileExistsError):
                        os.mkdir(name, item.mode | 0o700, dir_fd=self._enter(parent))

    def _write(self, item: Item, number: int, blobs: Mapping[str, bytes]) -> None:
        parent, _, name = item.path.rpartition("/")
        if number == 0:
            fd, draft = self._enter(parent), name
            if not self._unseen:
                draft = self._drafts[item.path] = f"{DRAFT}{os.urandom(8).hex()}"
            if item.target:
                os.symlink(item.target, draft, dir_fd=fd)
                return self._note(parent, name, ())
            self._file = os.open(draft, _CREATE, 0o600, dir_fd=fd)
        assert self._file is not None
        data = blobs[item.blobs[number]] if item.blobs else b""
        while data:
            data = data[os.write(self._file, data) :]
        if number + 1 >= len(item.blobs):
            os.fchmod(self._file, item.mode)
            if item.modified != -1:  # an upload need not give a time
                os.utime(self._file, ns=(item.modified, item.modified))
            self._note(parent, name, stamp_of(os.fstat(self._file)))
            file, self._file = self._file, None
            os.close(file)
        return None

    def _note(self, parent: str, name: str, stamp: tuple[int, ...]) -> None:
        directory = self.directories.get(parent) or self.directories.setdefault(parent, Directory())
        directory.files.append(name)
        directory.stamps.append(stamp)
        directory.bytes += stamp[2] if stamp else 0

    def finish(self) -> None:
        self._path = "."
        with self._explained():
            if self._synced and self._drafts:
                sync_file_system(self._enter(""))
            for path, draft in list(self._drafts.items()):
                self._path = path
                fd = self._enter(posixpath.dirname(self._path))
                os.replace(draft, posixpath.basename(self._path), src_dir_fd=fd, dst_dir_fd=fd)
                del self._drafts[self._path]
            for item in reversed(self._modes):
                os.fchmod(self._enter(item.path), item.mode)
            if self._synced:
                sync_file_system(self._enter(""))
        now = time.time_ns()
        for directory in self.directories.values():
            directory.stamps = [stamp and settled(stamp, now) for stamp in directory.stamps]

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        for path, draft in self._drafts.items():
            with suppress(OSError, InvalidInput):
                os.unlink(draft, dir_fd=self._enter(posixpath.dirname(path)))
        self._opened.close()
