"""The files that a run has kept."""

from seams.errors import Conflict
from seams.ledger import runs, snapshots
from seams.ledger.artifacts import files
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import HANDLERS
from seams.records.base import Page
from seams.records.files import KeptFile
from seams.records.runs import Kind, State


def _maker(tx: Tx, given: str) -> str:
    run = runs.get(tx, given)
    if run.kind is Kind.UPLOAD and run.state is not State.SUCCEEDED:
        raise Conflict(f"The upload {run.id} is not complete: it is {run.state}.")
    return run.maker_id


def list_files(tx: Tx, given: str, limit: int, cursor: str | None) -> Page[KeptFile]:
    return files.page_of_files(tx, _maker(tx, given), limit, paging.number_in(cursor, 8))


def kept_snapshot(tx: Tx, given: str) -> tuple[str, str, str | None]:
    """The run that holds the files, their spill, and their snapshot if they have one yet."""
    maker = _maker(tx, given)
    spill_id = files.spill_of(tx, maker) or ""
    return maker, spill_id, snapshots.marked(tx, maker, files.role_of(spill_id)) if spill_id else snapshots.EMPTY


def keepers(tx: Tx, source: str) -> list[str]:
    """The runs that an entry of `fetch` stands for: a run, a workflow's step as `RUN/STEP`, or all of its steps."""
    id, _, step = source.partition("/")
    run = runs.get(tx, id)
    return HANDLERS[run.kind].file_keepers(tx, run, step or None)
