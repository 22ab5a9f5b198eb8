"""Snapshots of a repository of 20,000 files, beside git on the same tree, and the memory that a large file takes."""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

import psutil
import stage

from seams.ledger import Ledger
from seams.spill.providers.folder import FolderStore
from seams.workspace.folders import Folder
from seams.workspace.snapshots import Snapshots

FILES = 20_000


def git(folder: Path, *arguments: object) -> None:
    named = ["git", "-c", "user.name=B", "-c", "user.email=b@example.com", "-c", "gc.auto=0", *map(str, arguments)]
    subprocess.run(named, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def repository(path: Path) -> None:
    chance = random.Random(1)
    words = [chance.randbytes(4).hex() for _ in range(2000)]
    for number in range(FILES):
        (folder := path / f"package{number // 500}" / f"module{number // 20}").mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(" ".join(chance.choices(words, k=chance.randint(50, 800))))
    (path / ".gitignore").write_text("*.pyc\nbuild/\n")
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"], ["gc", "-q"]):
        git(path, *arguments)


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def of_a_tree(top: Path, files: Snapshots, stored: Callable[[], int]) -> dict[str, float]:
    repository(origin := top / "origin")
    git(top, "clone", "-q", origin, work := top / "clone0")
    found = {"first_s": await timed(files.take(Folder(work), "ses_0")), "one_session_bytes": stored()}
    for number in range(1, 10):
        git(top, "clone", "-q", origin, f"clone{number}")
        await files.take(Folder(top / f"clone{number}"), f"ses_{number}")
    found["ten_sessions_bytes"] = stored()
    git(work, "status")
    id = await files.take(Folder(work), "ses_0")
    taken: dict[str, list[float]] = {name: [] for name in ("change_s", "status_s", "bytes", "restore_s", "clone_s")}
    os.sync()
    for number in range(21):
        (work / "package0" / "module0" / f"file{number % 20}.py").write_text(f"changed {number}")
        before = stored()
        taken["change_s"].append(await timed(files.take(Folder(work), "ses_0")))
        taken["status_s"].append(stage.timed(lambda: git(work, "status")))
        taken["bytes"].append(stored() - before)
    for number in range(3):
        (copy := top / f"copy{number}").mkdir()
        os.sync()
        taken["restore_s"].append(await timed(files.restore(id, Folder(copy), unseen=True)))
        taken["clone_s"].append(stage.timed(lambda copy=copy: git(top, "clone", "-q", origin, f"{copy}-clone")))
    return found | {name: statistics.median(values) for name, values in taken.items()}


async def of_a_large_file(top: Path, files: Snapshots, megabytes: int) -> dict[str, float]:
    for name in ("large", "large-copy"):
        (top / name).mkdir()
    with (top / "large" / "file").open("wb") as file:
        block = os.urandom(2**20 - 8)
        file.writelines(number.to_bytes(8) + block for number in range(megabytes))

    async def there_and_back() -> None:
        id = await files.take(Folder(top / "large"), "ses_large")
        (top / "large" / "file").unlink()
        await files.restore(id, Folder(top / "large-copy"), unseen=True)

    before = peak = psutil.Process().memory_info().rss
    work = asyncio.create_task(timed(there_and_back()))
    while not (await asyncio.wait([work], timeout=0.02))[0]:
        peak = max(peak, psutil.Process().memory_info().rss)
    return {"large_s": work.result(), "added_megabytes": (peak - before) / 2**20}


def measure(megabytes: int = 5000) -> dict[str, float]:
    with (
        stage.DurablePostgres() as postgres,
        closing(Ledger(postgres.new_database())) as ledger,
        tempfile.TemporaryDirectory(prefix="seams-benchmark-") as folder,
    ):
        ledger.migrate()
        top = Path(folder)

        def stored() -> int:
            return sum(path.stat().st_size for path in (top / "store").glob("*/*"))

        async def both() -> dict[str, float]:
            files = Snapshots(ledger, FolderStore(top / "store"))
            return await of_a_large_file(top, files, megabytes) | await tree(files)

        async def tree(files: Snapshots) -> dict[str, float]:
            before = stored()
            return await of_a_tree(top, files, lambda: stored() - before)

        return asyncio.run(both())


if __name__ == "__main__":
    stage.report(measure(*map(int, sys.argv[1:])))
