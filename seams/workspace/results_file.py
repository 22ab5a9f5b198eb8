"""`$SEAMS_RESULTS`: a line of JSON for each item of the fan-outs that a step comes after."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from pathlib import Path

from seams.errors import SeamsError
from seams.ledger import Ledger, workflows
from seams.ledger.runs import RunRow
from seams.records.files import OWN_FOLDER
from seams.runtime.job_user import JobUser, acting_as
from seams.spill.definition import SpillWriter
from seams.workspace.folders import Folder

_AT_ONCE = 200


class ResultsFile:
    """It lies in a folder of its own below `top`, which neither git nor `save` takes."""

    def __init__(self, run: RunRow, top: Path, user: JobUser | None, *, synced: bool = True) -> None:
        # The run may name any folder as its own, so the worker has only its job user's rights there.
        self._user = user if top == Path(run.spec.get("cwd") or "") else None
        self._steps, self._name = run.memo.results, f"{run.id}.jsonl"
        self._folder = Folder(top, OWN_FOLDER, synced=synced)
        self.env = {"SEAMS_RESULTS": str(self._folder.path / self._name)} if self._steps else {}

    async def write(self, ledger: Ledger, copy: SpillWriter | None = None) -> None:
        with ExitStack() as files:
            with acting_as(self._user):
                with self._folder.writing(".gitignore") as write:
                    write(b"*\n")
                write = files.enter_context(self._folder.writing(self._name))
            async for lines in self._lines(ledger):
                await asyncio.to_thread(write, lines)
                if copy:
                    await copy.write(lines)

    async def _lines(self, ledger: Ledger) -> AsyncIterator[bytes]:
        for step in self._steps:
            results, after = await ledger.consult(workflows.results, step, 0, _AT_ONCE)
            while results:
                yield "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in results).encode(errors="replace")
                results, after = await ledger.consult(workflows.results, step, after, _AT_ONCE)

    def remove(self) -> None:
        if self._steps:
            with suppress(SeamsError, OSError), acting_as(self._user):
                self._folder.remove(self._name)
                if [each.name for each in self._folder.path.iterdir()] == [".gitignore"]:
                    self._folder.remove(".gitignore")
                    self._folder.path.rmdir()
