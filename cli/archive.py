"""A home as one gzipped tar file, and back."""

import gzip
import io
import json
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from seams.errors import InvalidInput

VERSION = 1
_MANIFEST = "seams-backup.json"


class _Padded:
    """A file that shrinks while it is read still fills the size that its header gave."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = -1, /) -> bytes:
        return self._file.read(size).ljust(size, b"\0")


def pack(into: BinaryIO, sources: dict[str, Path]) -> Iterator[OSError]:
    """Each source under its name, in order. Yields what could not be read, but not what was deleted meanwhile."""
    itself = os.fstat(into.fileno())
    with tarfile.open(fileobj=into, mode="w:gz", compresslevel=1) as archive:
        manifest, text = tarfile.TarInfo(_MANIFEST), json.dumps({"version": VERSION}).encode()
        manifest.size = len(text)
        archive.addfile(manifest, io.BytesIO(text))
        # A link at the top is followed, since that is how a folder is moved to a larger disk.
        pending = [(name, path.resolve()) for name, path in reversed(sources.items())]
        while pending:
            name, path = pending.pop()
            entry, file = tarfile.TarInfo(name), None
            try:
                facts = path.lstat()
                entry.mode, entry.mtime = facts.st_mode & 0o777, int(facts.st_mtime)
                if stat.S_ISDIR(facts.st_mode):
                    entry.type = tarfile.DIRTYPE
                    pending += [(f"{name}/{child.name}", child) for child in path.iterdir()]
                elif stat.S_ISLNK(facts.st_mode):
                    entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                elif stat.S_ISREG(facts.st_mode) and not os.path.samestat(facts, itself):
                    entry.size, file = facts.st_size, path.open("rb")
                else:
                    continue
            except FileNotFoundError:
                continue
            except OSError as error:
                yield error
                continue
            if file:
                with file:
                    archive.addfile(entry, _Padded(file))
            else:
                archive.addfile(entry)


def unpack(source: Path, folder: Path) -> None:
    """An entry is written only into a folder that the archive has itself made, so none lands elsewhere."""
    made: dict[PurePosixPath, int] = {PurePosixPath(): 0o700}
    with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        first = archive.next()
        if not (first and first.name == _MANIFEST and (manifest := archive.extractfile(first))):
            raise InvalidInput(f"{source} was not made by `seams backup`.")
        if json.loads(manifest.read(1000)) != {"version": VERSION}:
            raise InvalidInput(f"{source} is from a later release of Seams. Restore it with that one.")
        while entry := archive.next():
            name = PurePosixPath(entry.name)
            if name.parent not in made or name.name in ("", "..") or os.path.lexists(folder / name):
                raise tarfile.ReadError(f"the entry {entry.name!r:.200} is out of place")
            if entry.isdir():
                (folder / name).mkdir()
                made[name] = entry.mode
            elif entry.issym():
                (folder / name).symlink_to(entry.linkname)
            elif entry.isreg() and (content := archive.extractfile(entry)):
                with (folder / name).open("xb") as file:
                    shutil.copyfileobj(content, file)
                (folder / name).chmod(entry.mode & 0o777)
                os.utime(folder / name, (entry.mtime, entry.mtime))
        while stream.read(2**20):  # gzip checks its sum only at its end
            pass
    for name, mode in reversed(made.items()):
        (folder / name).chmod(mode & 0o777 | (0o700 if len(name.parts) == 1 else 0))
