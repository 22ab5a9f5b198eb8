"""Making a run of any kind from its options."""

from dataclasses import replace
from typing import Any

from seams.domain.compatibility import added_in, unknown_in
from seams.errors import Conflict, InvalidInput
from seams.ledger import fleet, limits, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.handler import not_repeatable
from seams.ledger.runs.kept_folders import start_source
from seams.ledger.runs.row import RunRow
from seams.records.files import check_globs
from seams.records.ids import RunId
from seams.records.notices import Channel
from seams.records.options import JobSpec, RunOptions
from seams.records.routes import Affinity, Capacity, LaneName, Requirements, Route
from seams.records.runs import Kind, Reason, State
from seams.records.waits import Wait, WaitKind

MAX_TITLE = 500
TICK = 1e-6
"""Runs that are made together differ by this much in age, which keeps them in order."""


def title_of(text: str) -> str:
    return text[:MAX_TITLE].replace("\0", " ")


def draft(tx: Tx, id: str, kind: Kind, spec: RunOptions, title: str, **fields: Any) -> RunRow:
    """A run that is not in the ledger yet. A `name` among the fields serves where the spec has none."""
    shown: dict[str, Any] = {"tags": spec.tags, "priority": spec.priority, "created_at": tx.now, **fields}
    shown["name"] = spec.name or fields.get("name")
    run = RunRow(RunId(id), kind, spec.stored(), title=title_of(title), **shown)
    if run.memo.named and run.route:  # an earlier release would not keep its folder
        run.route = Route.parse(run.route).requiring(["start_from"]).text
    return run


def route_of(lane: LaneName, spec: RunOptions, **required: Any) -> str:
    requirements = Requirements.of(spec, options=added_in(spec), **required)
    if spec.repo_secret and spec.clones:
        requirements = replace(requirements, secrets=sorted({*requirements.secrets, spec.repo_secret}))
    capacity = Capacity(lane, spec.resources) if isinstance(spec, JobSpec) else Capacity(lane)
    return Route(capacity, requirements, Affinity(spec.volume)).checked().text


def fetch_source(tx: Tx, given: str) -> str:
    """An entry of `fetch`, spelled out: a run, or a workflow's step as `RUN/STEP`."""
    id, slash, step = given.partition("/")
    run = queries.get(tx, id)
    lifecycle.HANDLERS[run.kind].check_fetch(run, step if slash else None)
    return f"{run.id}{slash}{step}"


def options_to_repeat(tx: Tx, old: RunRow, by: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The stored options and the fields of a run that repeats `old`."""
    if not old.route or (old.parent_id and old.memo.results):
        raise not_repeatable(old)
    if newer := unknown_in(lifecycle.HANDLERS[old.kind].spec_type, old.spec):
        raise Conflict(f"Only a newer release can repeat {old.id}: this one does not know {', '.join(newer)}.")
    # A dependency that has itself been retried is waited for in its new run.
    stored = old.spec | {"after": [queries.latest_retry(tx, RunId(each)) for each in old.options.after]}
    if (source := stored.get("start_from")) and not old.memo.begun:
        stored["start_from"] = queries.latest_retry(tx, RunId(str(source)))
    return stored, {"retry_of": old.id, "due_at": old.due_at, "submitted_by": by}


def check_options(tx: Tx, spec: RunOptions) -> None:
    """Refuse what names something that is not there, and spell out the ids of runs in full."""
    limits.require(tx, spec.limits)
    check_globs(spec.save)
    spec.after = [queries.resolve(tx, given) for given in spec.after]
    spec.fetch = [fetch_source(tx, given) for given in spec.fetch]
    if spec.start_from:
        spec.start_from = start_source(tx, spec.start_from)
    if spec.workspace and spec.volume and (bound := fleet.volume_of(tx, spec.workspace)) not in (None, spec.volume):
        raise InvalidInput(f"The workspace {spec.workspace!r} is on the volume {bound!r}. Leave out the volume.")


def launch(tx: Tx, run: RunRow, spec: RunOptions, delay: float = 0, *, direct: bool = False) -> RunRow:
    """Add a draft to the ledger. `direct` is for a kind whose release only queues it, and saves a statement."""
    until = [Wait(WaitKind.RUN, id) for id in spec.after]
    if not run.parent_id or run.memo.depth:  # a workflow's step has already waited for the steps whose files it fetches
        until += [Wait(WaitKind.OVER, each.partition("/")[0]) for each in spec.fetch]
    if source := run.spec.get("start_from"):  # a turn may have it from its session
        until.append(Wait(WaitKind.OVER, source))
    if delay:
        until.append(Wait(WaitKind.TIMER, deadline=tx.now + delay))
    if direct and not until and not run.memo.serial:
        run.state, run.route = State.QUEUED, lifecycle.routed(tx, run)
        queries.add(tx, run)
        tx.tell(Channel.ROUTE, run.route)
    else:
        run.reason = Reason.DEPENDENCY if spec.after or spec.fetch or source else Reason.SLEEP
        queries.add(tx, run)
        lifecycle.watch(tx, run, *until)
        if not until:
            lifecycle.release(tx, run)
    if spec.start_timeout:
        waits.add(tx, run, Wait(WaitKind.START, deadline=tx.now + delay + spec.start_timeout.total_seconds()))
    return run
