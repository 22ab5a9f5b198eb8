"""Which runs keep their folder, for `start_from` and for diffs."""

from seams.errors import InvalidInput
from seams.ledger import snapshots
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.row import RunRow


def keeps_folder(run: RunRow) -> bool:
    """The one rule. A workflow sets `memo.named` on the draft of each run that its later work may name."""
    spec = run.spec
    if workspace := spec.get("workspace"):
        return snapshots.is_own(workspace)
    asked = spec.get("repo") or spec.get("start_from") or run.memo.named
    return bool(asked) and not spec.get("cwd", "").startswith("/")


def not_kept(run: RunRow) -> str:
    cwd = run.spec.get("cwd") or ""
    if place := run.spec.get("workspace") or (cwd.startswith("/") and cwd):
        return (
            f"{run.id} does not keep its folder, since that is yours: {place:.200}. "
            "A run with repo or start_from has one of its own."
        )
    return (
        f"{run.id} does not keep its folder. A turn in its session's own folder does, and so do a run with repo or "
        "start_from, and a step that a later one names."
    )


def start_source(tx: Tx, given: str) -> str:
    """The run that `start_from` means, which names a run, or a workflow's step as `RUN/STEP`."""
    id, slash, step = given.partition("/")
    run = queries.get(tx, id)
    if slash:
        found = lifecycle.HANDLERS[run.kind].file_keepers(tx, run, step) if step else []
        if len(found) != 1 or found == [run.id]:
            raise InvalidInput(f"start_from: {run.id} has no step {step!r} with exactly one run.")
        run = queries.get(tx, found[0])
    unreleased = run.parent_id and not run.route and not run.state.final
    if not (unreleased or keeps_folder(run)):
        raise InvalidInput(f"start_from: {not_kept(run)}")
    return run.maker_id
