"""Runs, singly and in pages.

A queued run whose route no live worker claims is shown as waiting, for `no-worker`. That is worked out on reading, so a
worker that joins or leaves rewrites no backlog.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Text,
    case,
    false,
    func,
    literal,
    literal_column,
    null,
    or_,
    select,
    true,
    type_coerce,
)

from seams.ledger import fleet, snapshots
from seams.ledger.db import paging
from seams.ledger.db.columns import Document
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import queries
from seams.ledger.runs.lifecycle import HANDLERS
from seams.ledger.runs.queries import in_state
from seams.ledger.runs.row import RunRow
from seams.ledger.runs.tables import run_tags, runs
from seams.records.base import Page
from seams.records.options import JobSpec, shown
from seams.records.runs import Attempt, Kind, Options, Reason, Run, State

MAX_SEARCHED = 10_000
"""How many runs one page looks through for a text, a worker, a submitter or an end, which no index holds in order."""

_SHOWN = [name for name in Run.model_fields if name in runs.columns and name != "usage"]
_LARGE = ("command", "stdout", "stderr", "answer", "output", "traceback")
# A spec may hold half a megabyte of variables, and a memo megabytes of items, which a listing has no use for.
_SHORT = {"spec": null(), "memo": case((func.length(runs.c.memo) < 16_000, runs.c.memo), else_=literal({}, Document))}
_LISTED = [_SHORT.get(each.name, each).label(each.name) for each in runs.columns]


def present(run: RunRow, served: bool = True) -> Run:
    fields: dict[str, Any] = {name: getattr(run, name) for name in _SHOWN} | {
        "item": run.memo.item,
        "commit": run.memo.commit,
    }
    fields["function"] = run.memo.function
    if run.state is State.RUNNING and run.reason:  # a Python workflow that is suspended
        fields["state"] = State.WAITING
    if run.state is State.QUEUED and not served:
        fields |= {"state": State.WAITING, "reason": Reason.NO_WORKER}
    return Run.model_validate(fields | HANDLERS[run.kind].shown(run) | (run.result or {}))


def present_all(tx: Tx, rows: Sequence[RunRow]) -> list[Run]:
    served = fleet.served(tx, {run.route for run in rows if run.route and run.state is State.QUEUED})
    return [present(run, run.route in served) for run in rows]


def listed(tx: Tx, ids: Sequence[str]) -> list[Run]:
    """As a listing has them, in any order."""
    return present_all(tx, [RunRow.of(row) for row in tx(select(*_LISTED).where(runs.c.id.in_(ids)))])


def present_made(tx: Tx, rows: Sequence[RunRow]) -> Page[Run]:
    """All the runs that one request made. Those past the size of a page come without what may be large."""
    page, room = Page[Run](items=present_all(tx, rows)), paging.MAX_PAGE_BYTES
    for at, (row, run) in enumerate(zip(rows, page.items, strict=True)):
        if (room := room - len(Document.write([row.command, row.result]) or "")) < 0:
            page.items[at] = run.model_copy(update=dict.fromkeys(_LARGE))
    if room < 0:
        page.warnings = ["The later runs are given without their command and output. Get each by its id."]
    return page


def show(tx: Tx, given: str | RunRow) -> Run:
    row = queries.get(tx, given) if isinstance(given, str) else given
    [run] = present_all(tx, [row])
    HANDLERS[row.kind].add_progress(tx, row, run)
    run.folder_note = snapshots.remark_on(tx, row.spec.get("workspace"))
    return run


def options(tx: Tx, given: str) -> Options:
    spec = queries.get(tx, given).spec
    asked = shown({name: spec[name] for name in JobSpec.model_fields.keys() - {"function"} if name in spec})
    return Options(options=asked, variables=sorted(spec.get("env") or ()))


def attempts(tx: Tx, given: str) -> Page[Attempt]:
    return Page[Attempt](
        items=[Attempt(**each) for each in queries.earlier_attempts(tx, queries.resolve(tx, given)).values()]
    )


@dataclass(frozen=True)
class Filter:
    state: Sequence[State] = ()
    kind: Kind | None = None
    tag: str | None = None
    name: str | None = None
    q: str | None = None
    parent_id: str | None = None
    schedule_id: str | None = None
    """This, `session_id` and `owner_id` are whole ids."""
    session_id: str | None = None
    owner_id: str | None = None
    reason: str | None = None
    worker: str | None = None
    submitted_by: str | None = None
    since: float | None = None
    until: float | None = None
    """It was created from the one up to, but not including, the other."""
    ended_since: float | None = None


def _in_states(tx: Tx, states: Sequence[State]) -> list[ColumnElement[bool]]:
    wanted = [in_state(state) for state in set(states) if state not in (State.QUEUED, State.RUNNING)]
    if State.RUNNING in states:
        wanted.append(in_state(State.RUNNING) & (true() if State.WAITING in states else runs.c.reason.is_(None)))
    elif State.WAITING in states:
        wanted.append(in_state(State.RUNNING) & runs.c.reason.is_not(None))
    if (State.WAITING in states) != (State.QUEUED in states):
        queued = set(queries.queued_routes(tx))
        served = fleet.served(tx, queued)
        routes = served if State.QUEUED in states else queued - served
        wanted += [in_state(State.QUEUED) & runs.c.route.in_(routes)] if routes else []
    elif State.QUEUED in states:
        wanted.append(in_state(State.QUEUED))
    return wanted


def _unindexed(wanted: Filter) -> list[ColumnElement[bool]]:
    """An index for any of these would be paid for by every run, at each of its steps."""
    found = [runs.c[name] == value for name in ("worker", "submitted_by") if (value := getattr(wanted, name))]
    if wanted.q:
        places = [each.icontains(wanted.q, autoescape=True) for each in runs.c["name", "title", "id"]]
        if wanted.parent_id:  # its item is in there, as JSON
            places.append(type_coerce(runs.c.memo, Text).icontains(json.dumps(wanted.q)[1:-1], autoescape=True))
        found.append(or_(*places))
    if wanted.ended_since is not None:
        found.append(runs.c.finished_at + 0 >= wanted.ended_since)  # the sum keeps the database to the order of age
        # A retry's copy has the end of the run that it was kept from, and no chart counts that twice.
        found.append(runs.c.result.is_(None) | type_coerce(runs.c.result, Text).not_like('{"kept_from":%'))
    return found


def _oldest_ended(tx: Tx, since: float) -> float | None:
    """No run that has ended since then was created before this. None if they are too many to look at."""
    ended = select(runs.c.created_at).where(runs.c.finished_at >= since).limit(MAX_SEARCHED).subquery()
    count, oldest = tx(select(func.count(), func.coalesce(func.min(ended.c.created_at), since))).one()
    return oldest if count < MAX_SEARCHED else None


def page(tx: Tx, wanted: Filter, limit: int, cursor: str | None) -> Page[Run]:
    query, time, id = select(*_LISTED), runs.c.created_at, runs.c.id
    if wanted.reason == Reason.NO_WORKER:
        query = query.where(in_state(State.QUEUED), or_(*_in_states(tx, [State.WAITING])))
    elif wanted.reason:
        query = query.where(runs.c.reason == wanted.reason)
    if wanted.kind:
        query = query.where(runs.c.kind == wanted.kind)
        if wanted.kind is not Kind.JOB:
            query = query.where(runs.c.kind != literal_column("'job'"))  # the partial index's own condition
    if wanted.tag:
        time, id = run_tags.c.created_at, run_tags.c.run_id
        query = query.join(run_tags, id == runs.c.id).where(run_tags.c.tag == wanted.tag)
    equal = {name: getattr(wanted, name) for name in ("name", "owner_id", "session_id", "schedule_id")}
    equal["parent_id"] = wanted.parent_id and queries.resolve(tx, wanted.parent_id)
    query = query.where(*(runs.c[name] == value for name, value in equal.items() if value))
    states, further = _in_states(tx, wanted.state) if wanted.state else [true()], None
    earliest = None if wanted.ended_since is None else _oldest_ended(tx, wanted.ended_since)
    query = query.where(*(time >= each for each in (wanted.since, earliest) if each is not None))
    if wanted.until is not None:
        query = query.where(time < wanted.until)
    if searched := _unindexed(wanted):
        near, further = paging.horizon(tx, query.where(or_(false(), *states)), time, id, cursor, MAX_SEARCHED)
        query = query.where(near, *searched)
    rows, cursor = paging.newest_first(tx, query, time, id, limit, cursor, states)
    return Page[Run](items=present_all(tx, [RunRow.of([*row.values()]) for row in rows]), cursor=cursor or further)
