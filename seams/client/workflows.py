"""The calls about workflows, and about the files and webhooks of runs."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seams.client import transfers
from seams.client.calls import Calls
from seams.client.connection import segment
from seams.errors import InvalidInput
from seams.records.base import Page
from seams.records.files import KeptFile
from seams.records.python_workflows import RecordedCall
from seams.records.runs import Kind, Run
from seams.records.webhooks import Delivery, SigningSecret
from seams.records.workflows import Inputs, StepFile, StepProgress, Workflow
from seams.workspace.folders import Folder

if TYPE_CHECKING:
    from seams.client.workflow_file import Definition
    from seams.records.sets import AppliedSet


def names_a_function(given: object) -> bool:
    """Like `release.py:release`, or `shop.flows:release`. No name of a kept workflow has a colon."""
    pattern = r"\.py(:[\w.]*)?$|^[\w.]+:\w+$"
    return isinstance(given, str | os.PathLike) and bool(re.search(pattern, os.fspath(given)))


class Workflows(Calls):
    async def _start(
        self, workflow: "Definition", inputs: Mapping[str, Any], upload: transfers.Paths, key: str | None
    ) -> Run:
        from seams.client.workflow_file import (
            WorkflowFile,
            is_a_name,  # the YAML reader is slow to import
        )

        api = self.connection
        if is_a_name(workflow):
            if upload:
                raise InvalidInput("An upload goes with a workflow's file. A kept workflow runs as it was kept.")
            return Run.model_validate(await api.create(f"/workflows/{segment(str(workflow))}/runs", inputs, key))
        draft = await api.blocking(partial(WorkflowFile, workflow))
        draft.give(inputs)
        plan = (await api.blocking(draft.check)).plan
        written, sent = draft.spec.stored(), None
        draft.settle(api)
        if upload:
            sent = await transfers.upload(api, upload, key)
            for name, step in draft.spec.steps.items():
                if step.kind in ("run", "ask"):
                    step.fetch = [sent, *plan.options(name).get("fetch", ())]
        with draft.locating():
            started = await api.create("/workflows", draft.spec.stored(), key, [written, sent])
        return Run.model_validate(draft.answered(started))

    async def apply_workflow(self, workflow: "Definition | Callable[..., Any]", *, dry_run: bool = False) -> Workflow:
        """Keep a workflow, from a function, a file or a mapping, with its name and its schedule. Safe to repeat."""
        if callable(workflow) or names_a_function(workflow):
            from seams.client import functions

            return Workflow.model_validate(await functions.keep_workflow(self.connection, workflow, dry_run))
        from seams.client.workflow_file import WorkflowFile

        draft = await self.connection.blocking(partial(WorkflowFile, workflow))
        if not draft.spec.name:
            raise InvalidInput("name: a workflow that is kept needs one.")
        draft.settle(self.connection)
        await self.connection.ensure_service()
        path, query = f"/workflows/{segment(draft.spec.name)}", {"dry_run": dry_run or None}
        with draft.locating():
            kept = await self.connection.call("PUT", path, draft.spec.stored(), query=query)
        return Workflow.model_validate(draft.answered(kept))

    async def apply(
        self, folder: str | os.PathLike[str], *, set: str | None = None, prune: bool = False, dry_run: bool = False
    ) -> "AppliedSet":
        """Make the service match a folder of workflows, schedules and limits. `set` defaults to the folder's name."""
        from seams.client import set_folder

        return await set_folder.apply(self.connection, Path(folder), set, prune, dry_run)

    async def workflows(self, *, limit: int | None = 100, cursor: str | None = None) -> Page[Workflow]:
        return await self._page(Workflow, "/workflows", limit, cursor)

    async def get_workflow(self, name: str) -> Workflow:
        return await self._record(Workflow, "GET", f"/workflows/{segment(name)}")

    async def delete_workflow(self, name: str) -> None:
        """With its schedule. Its runs stay."""
        await self.connection.call("DELETE", f"/workflows/{segment(name)}")

    async def steps(self, run_id: str) -> Page[StepProgress]:
        return await self._list(StepProgress, f"/runs/{segment(run_id)}/steps")

    async def inputs(self, run_id: str) -> dict[str, Any]:
        """Those with which a workflow was started."""
        return (await self._record(Inputs, "GET", f"/runs/{segment(run_id)}/inputs")).inputs

    async def calls(self, run_id: str, *, limit: int | None = 100, cursor: str | None = None) -> Page[RecordedCall]:
        """Those of a Python workflow, the latest first."""
        return await self._page(RecordedCall, f"/runs/{segment(run_id)}/calls", limit, cursor)

    async def step_files(self, run_id: str) -> Page[StepFile]:
        """What all the runs of a workflow have kept."""
        return await self._page(StepFile, f"/runs/{segment(run_id)}/step-files", None, None)

    async def upload(self, paths: transfers.Paths, *, key: str | None = None) -> str:
        """Send local files and folders. Returns an id for any number of runs to name in `fetch`."""
        return await transfers.upload(self.connection, paths, key)

    async def files(self, run_id: str) -> Page[KeptFile]:
        return await self._page(KeptFile, f"/runs/{segment(run_id)}/files", None, None)

    async def download(self, run_id: str, folder: str | os.PathLike[str] = ".") -> list[Path]:
        """Lay a run's kept files out, and return their paths. A workflow's go under `STEP/`, or `STEP/NUMBER/`."""
        run, written = await self._record(Run, "GET", f"/runs/{segment(run_id)}"), []
        places: dict[str, tuple[str, ...]] = {run.id: ()}
        for step in (await self.steps(run.id)).items if run.kind is Kind.WORKFLOW else ():
            members = (await self._page(Run, "/runs", None, None, parent_id=run.id, name=step.name)).items
            for number, member in enumerate(reversed(members), 1):
                places[member.id] = (step.name, str(number)) if step.for_each else (step.name,)
        for id, within in places.items():
            if kept := (await self.files(id)).items:
                Path(folder).mkdir(parents=True, exist_ok=True)
                await transfers.download(self.connection, kept, Folder(Path(folder), *within))
                written += [Path(folder, *within, each.path) for each in kept]
        return written

    async def deliveries(self, run_id: str) -> Page[Delivery]:
        """What became of a run's webhooks."""
        return await self._list(Delivery, f"/runs/{segment(run_id)}/webhooks")

    async def webhook_secret(self) -> str:
        await self.connection.ensure_service()
        return (await self._record(SigningSecret, "GET", "/webhooks/secret")).secret
