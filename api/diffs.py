"""Diffs as the API serves them, and the runs that an approval shows."""

import json
from collections import OrderedDict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from seams.errors import SeamsError
from seams.ledger import Tx, beginnings, runs
from seams.records.runs import Run
from seams.records.sessions import Approval, ShownRun
from seams.workspace.diffs import diff
from seams.workspace.snapshots import Snapshots

from .backend import Backend

MAX_SHOWN_DIFF = 256 * 1024
_REMEMBERED = 64

# The console asks for the pending approvals again and again, and a pair of snapshots never changes.
_excerpts = OrderedDict[tuple[str, str], bytes]()


def patch(service: Backend, span: tuple[str, str], stat: bool = False) -> AsyncGenerator[bytes, None]:
    return diff(Snapshots(service.ledger, service.store), *span, stat=stat)


async def fill_shown(service: Backend, approvals: list[Approval]) -> None:
    """An approval carries them itself, since a token that may only approve can read no run."""
    if gates := [each for each in approvals if not each.session_id]:
        found = await service.ledger.aread(lambda tx: [_named_by(tx, each.run_id) for each in gates])
        for approval, named in zip(gates, found, strict=True):
            approval.show = [await _shown(service, run, kept) for run, kept in named]


def _named_by(tx: Tx, gate_id: str) -> list[tuple[Run, bool]]:
    """Each with whether it keeps its folder."""
    gate = runs.find(tx, gate_id)
    rows = filter(None, (runs.find(tx, id) for id in (gate.memo.show if gate else ())))
    return [(runs.show(tx, row), runs.keeps_folder(row)) for row in rows]


async def _shown(service: Backend, run: Run, kept: bool) -> ShownRun:
    printed = "".join(stream.preview for stream in (run.stdout, run.stderr) if stream)
    said = run.answer or (printed if run.output is None else json.dumps(run.output, ensure_ascii=False))
    shown = ShownRun(run_id=run.id, name=run.name, state=run.state, output=said)
    if kept:
        try:
            excerpt = await _excerpt(service, await service.ledger.aread(beginnings.span_of_run, run.id))
        except SeamsError as error:
            shown.remark = f"Its diff cannot be shown. {error}"
        else:
            shown.diff = excerpt[:MAX_SHOWN_DIFF].decode(errors="backslashreplace")
            if len(excerpt) > MAX_SHOWN_DIFF:
                shown.remark = f"The diff is cut at {MAX_SHOWN_DIFF >> 10} KiB. `seams diff {run.id}` has all of it."
    return shown


async def _excerpt(service: Backend, span: tuple[str, str]) -> bytes:
    if (excerpt := _excerpts.get(span)) is None:
        excerpt = b""
        async with aclosing(patch(service, span)) as pieces:
            while len(excerpt) <= MAX_SHOWN_DIFF and (piece := await anext(pieces, b"")):
                excerpt += piece
        _excerpts[span] = excerpt
        if len(_excerpts) > _REMEMBERED:
            _excerpts.popitem(last=False)
    return excerpt
