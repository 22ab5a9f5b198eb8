"""Scratch folders, for jobs that name no folder of their own."""

import asyncio
import os
from pathlib import Path

from seams.kernel import Context
from seams.runtime.host import Host
from seams.workspace.folders import remove_tree


def scratch_of(root: Context, handle: str) -> Path:
    return root[Host].shared_state / "scratch" / handle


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
