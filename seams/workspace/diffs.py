"""The patch between two snapshots.

Git writes it, in an empty bare repository that is given only the files which differ. So no configuration and no
`.gitattributes` of the folder has a say, and nothing can hide a change from the person who reads it.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

from seams.errors import TooLarge
from seams.spill.packs import hash_of
from seams.workspace.git import Git, outcome
from seams.workspace.git_folders import is_gits
from seams.workspace.manifest import MAX_SECRETS, WITHHELD, Item
from seams.workspace.snapshots import Snapshots

MAX_CHANGED_BYTES = 2**29
"""Of the files that differ, before and after. Git holds a pair of them in memory."""


async def diff(files: Snapshots, before: str, after: str, *, stat: bool = False) -> AsyncGenerator[bytes, None]:
    """As `git apply` takes it, or with `stat` as `git diff --stat` sums it up. Secrets are masked."""
    changes = [each for each in await files.compare(before, after) if not is_gits(each.path)]
    old = [each.before for each in changes if each.before and each.before.type != "folder"]
    new = [each.after for each in changes if each.after and each.after.type != "folder"]
    if not old and not new:
        return
    if (size := sum(item.bytes for item in (*old, *new))) > MAX_CHANGED_BYTES:
        raise TooLarge(
            f"The files that changed have {size:,} bytes, and a diff may cover {MAX_CHANGED_BYTES >> 20} MiB. "
            "Name the large ones in .seamsignore, or take the files with start_from."
        )
    git = Git.unconfigured(os.environ.get("PATH", os.defpath))
    with TemporaryDirectory(prefix="seams-diff-") as name:
        await git("init", "--quiet", "--bare", "--template=", cwd=(folder := Path(name)))
        async with git.process("fast-import", "--quiet", cwd=folder, stdin=PIPE) as importing:
            assert importing.stdin
            with suppress(ConnectionError):  # it has ended, and says why below
                for side, items in (("old", old), ("new", new)):
                    async for data in _commit(files, side, items):
                        importing.stdin.write(data)
                        await importing.stdin.drain()
            importing.stdin.close()
            await outcome(importing)
        form = ("--stat=120", "--summary") if stat else ("--patch", "--binary")
        async with git.process("diff-tree", "-r", "-M", *form, "refs/old", "refs/new", cwd=folder) as comparing:
            assert comparing.stdout
            while data := await comparing.stdout.read(2**16):
                yield data
            await outcome(comparing)


async def _commit(files: Snapshots, side: str, items: Sequence[Item]) -> AsyncIterator[bytes]:
    """In the language of git-fast-import(1)."""
    yield f"commit refs/{side}\ncommitter Seams <> 0 +0000\ndata 0\n".encode()
    plain = files.read_all(item for item in items if not item.secrets)
    for item in items:
        if item.target:
            yield _entry(item, len(target := os.fsencode(item.target))) + target
        elif item.secrets == WITHHELD:  # stars alone would be the same on both sides, and hide that it has changed
            version = hash_of("".join(item.blobs).encode())[:12]
            note = f"Version {version} of this file is not shown: it has secrets in over {MAX_SECRETS} places.\n"
            yield _entry(item, len(note)) + note.encode()
        elif item.secrets:
            yield _entry(item, sum([len(data) async for data in files.read(item, masked=True)]))
            async for data in files.read(item, masked=True):
                yield data
        else:
            yield _entry(item, item.bytes)
            for _ in item.blobs:
                yield (await anext(plain))[1]
        await asyncio.sleep(0)


def _entry(item: Item, size: int) -> bytes:
    mode = "120000" if item.target else "100755" if item.mode & 0o100 else "100644"
    quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(item.path))
    return f'M {mode} inline "{quoted}"\ndata {size}\n'.encode()
