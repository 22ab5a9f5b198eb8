"""Putting a file in place so that a loss of power leaves the old one or the new, and never an empty one.

A rename can reach the disk before the bytes that it names. So the draft is synced first, and its folder afterwards.
"""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

DRAFT = ".seams-draft-"


@contextmanager
def replacing(
    path: str | Path, mode: int = 0o600, dir_fd: int | None = None, *, synced: bool = True
) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place if the block ends without an error. A link there is not followed."""
    opener = partial(os.open, mode=mode, dir_fd=dir_fd)
    with drafted(path, dir_fd, synced=synced) as draft, open(draft, "xb", opener=opener) as file:
        yield file
        if synced:
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def drafted(path: str | Path, dir_fd: int | None = None, *, synced: bool = True) -> Iterator[str]:
    """A name under which to make what takes the place of `path`, for a thing with no bytes to sync, such as a link."""
    folder = os.path.dirname(path)
    draft = os.path.join(folder, f"{DRAFT}{os.urandom(8).hex()}")
    try:
        yield draft
        os.replace(draft, path, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=dir_fd)
        raise
    if synced:
        sync_folder(folder or ".", dir_fd)


def sync_folder(path: str | Path, dir_fd: int | None = None) -> None:
    """Make the names that have come to it, or gone from it, last."""
    try:
        folder = os.open(path, os.O_RDONLY, dir_fd=dir_fd)
    except PermissionError:  # Windows opens no folder, and elsewhere one may be writable but not readable.
        return
    try:
        os.fsync(folder)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # from a file system that syncs no folders
            raise
    finally:
        os.close(folder)


def sync_file_system(fd: int) -> None:
    """Make all that was written to it last. For many files, that is far quicker than a sync of each."""
    if sys.platform != "linux":
        os.sync()
        return
    import ctypes  # the command line, which imports this module, has no other need of it

    if ctypes.CDLL(None, use_errno=True).syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def sync_file_system_at(path: Path) -> None:
    opened = os.open(path, os.O_RDONLY)
    try:
        sync_file_system(opened)
    finally:
        os.close(opened)
