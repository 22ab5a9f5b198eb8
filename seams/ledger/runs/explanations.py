"""Why a run is in the state that it is in."""

from datetime import timedelta
from typing import Any

from seams.domain.compatibility import unknown_among
from seams.errors import MAX_NAMED, some_of
from seams.ledger import fleet, snapshots, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import queries
from seams.ledger.runs.lifecycle import HANDLERS
from seams.ledger.runs.row import RunRow
from seams.ledger.runs.views import show
from seams.records.durations import format_duration
from seams.records.resources import Resources
from seams.records.routes import Route
from seams.records.runs import Reason, Run, State, Verdict, Why


def why(tx: Tx, given: str) -> Why:
    row = queries.get(tx, given)
    run, verdicts = show(tx, row), []
    if row.state is State.QUEUED and row.route:
        for worker, reasons in fleet.objections(tx, row.route).items():
            verdicts.append(Verdict(worker=worker.name, capable=not reasons, reasons=reasons))
    summary = HANDLERS[row.kind].why(tx, row, run) or _summary(tx, row, run, verdicts)
    return Why(run=run, summary=" ".join(filter(None, [summary, run.folder_note])), workers=verdicts)


def _summary(tx: Tx, row: RunRow, run: Run, verdicts: list[Verdict]) -> str:
    match run.state:
        case State.WAITING:
            return _waiting(tx, row, run, verdicts)
        case State.QUEUED if _needs(row.route):
            return _short_of_resources(tx, row, verdicts)
        case State.QUEUED:
            return f"It is queued for a free slot on {some_of([each.worker for each in verdicts if each.capable])}."
        case State.RUNNING if run.cancelled_by:
            return f"It is being stopped, at the request of {run.cancelled_by}."
        case State.RUNNING:
            return f"It is running on {run.worker}." if run.worker else "It is running."
        case State.SUCCEEDED:
            return "It succeeded."
        case State.CANCELLED if run.may_still_run:
            return f"It was cancelled by {run.cancelled_by}. {run.error}"
        case State.CANCELLED:
            return f"It was cancelled by {run.cancelled_by}."
        case State.FAILED:
            return f"It failed ({run.reason}). {run.error or ''}".strip()
        case State.SKIPPED:
            return f"It was skipped ({run.reason}). {run.error or ''}".strip()


def _waiting(tx: Tx, row: RunRow, run: Run, verdicts: list[Verdict]) -> str:
    keys = ", ".join(wait.key for wait in waits.holding(tx, row.id, 5) if wait.key)
    match run.reason:
        case Reason.NO_WORKER if newer := unknown_among(Route.parse(row.route or "").requirements):
            return f"It is left for a worker of a newer release, which knows the option {', '.join(newer)}."
        case Reason.NO_WORKER if volume := fleet.lost_volume(tx, row.route):
            folder = snapshots.find_folder(tx, row.options.workspace or "")
            return _stranded(row, volume, bool(verdicts), follows=bool(folder and not folder.unkept))
        case Reason.NO_WORKER if not verdicts:
            return "No worker is running. It starts when one joins: `seams up`, or `seams worker`."
        case Reason.NO_WORKER if too_large := _too_large(tx, row):
            return too_large
        case Reason.NO_WORKER:
            return "No live worker can run it. It starts by itself when one that can joins."
        case Reason.LIMIT:
            return f"It waits for room under the limit {keys}."
        case Reason.BUDGET:
            return f"The limit {keys} has used up its tokens or money. Raise it with `seams limit set`."
        case Reason.APPROVAL:
            return f"It waits for a person: `seams approvals`, then `seams approve {row.id}` or `seams deny {row.id}`."
        case Reason.RETRY:
            return f"It will try again in {time_left(tx, row)}."
        case Reason.SLEEP:
            return f"It sleeps for another {time_left(tx, row)}."
        case _:
            return f"It waits for {keys or 'the steps before it'} to end."


def _needs(route: str | None) -> Resources:
    return Route.parse(route or "").capacity.resources


def _total(facts: dict[str, Any]) -> Resources:
    return Resources.of(facts.get("cpus"), facts.get("memory"), len(facts.get("gpus", ())))


def _short_of_resources(tx: Tx, row: RunRow, verdicts: list[Verdict]) -> str:
    said, capable = [], {each.worker for each in verdicts if each.capable}
    named = [each for each in fleet.members(tx) if each.name in capable][:MAX_NAMED]
    facts = fleet.facts_of(tx, [worker.id for worker in named])
    for worker in named:
        free = _total(facts.get(worker.id, {})).less(map(_needs, queries.running_routes(tx, worker.id)))
        if short := free.shortages(_needs(row.route)):
            said.append(f"{worker.name} is short of free {' and '.join(short)}.")
        else:
            said.append(f"{worker.name} has no free slot, or keeps its room for a run that is ahead in line.")
    return " ".join(["It is queued.", *said])


def _too_large(tx: Tx, row: RunRow) -> str | None:
    needs = _needs(row.route)
    short = {worker.name: _total(worker.facts).shortages(needs) for worker in (fleet.live_rows(tx) if needs else ())}
    if not short or not all(short.values()):
        return None
    closest = min(short, key=lambda name: len(short[name]))
    return (
        f"No live worker could ever fit it: even when idle, {closest} is short of {' and '.join(short[closest])}. "
        "It starts by itself when a larger one joins."
    )


def _stranded(row: RunRow, volume: str, any_worker: bool, *, follows: bool) -> str:
    release = f"`seams workspace release {row.options.workspace}` lets it go on in an empty folder"
    if not row.options.workspace or row.spec.get("volume"):
        remedy = (
            f"If that is gone for good, end the run with `seams cancel {row.id}`, since it names that volume itself."
        )
    elif follows:
        remedy = (
            "After the grace it goes on elsewhere by itself, from its folder's snapshot. "
            f"If a worker of the first release has had the folder since, it stays, and {release}."
        )
    else:
        remedy = f"If that is gone for good, {release}."
    first = "" if any_worker else "No worker is running. It starts when one joins: `seams up`, or `seams worker`. "
    return f"{first}It waits for the volume {volume}, which has no live worker. {remedy}"


def time_left(tx: Tx, row: RunRow) -> str:
    """Until the first of its waits is over."""
    deadline = min((wait.deadline for wait in waits.holding(tx, row.id, 5) if wait.deadline), default=tx.now)
    return format_duration(timedelta(seconds=max(1, round(deadline - tx.now))))
