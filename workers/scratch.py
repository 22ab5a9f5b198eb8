"""Scratch folders, for jobs that name no folder of their own."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path

from seams.kernel import Context
from seams.runtime.host import Host


def scratch_of(root: Context, handle: str) -> Path:
    return root[Host].state / "scratch" / handle


def scratch_handles(root: Context) -> list[str]:
    try:
        return os.listdir(scratch_of(root, ""))
    except FileNotFoundError:
        return []


async def remove_scratch(root: Context, handle: str) -> None:
    try:
        scratch_of(root, handle).rmdir()
    except FileNotFoundError:
        pass
    except OSError:
        await asyncio.to_thread(remove_tree, scratch_of(root, handle))


def remove_tree(top: Path) -> None:
    shutil.rmtree(top, ignore_errors=True)
    if top.is_symlink() or not top.exists():
        return
    # Go's module cache, for one, makes its folders read-only.
    with suppress(OSError):
        top.chmod(0o700)
        for parent, folders, _ in os.walk(top):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)
