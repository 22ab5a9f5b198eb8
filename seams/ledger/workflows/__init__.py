"""Workflows: those that are kept by name, and the steps of those that were started."""

from seams.ledger.workflows.creation import read_kept, start_workflow
from seams.ledger.workflows.kept import apply, keep_workflow, page, present, remove_workflow
from seams.ledger.workflows.queries import get_kept, step_runs_after
from seams.ledger.workflows.stranded_turns import move_in, move_stranded, stranded_routes
from seams.ledger.workflows.views import progress, results

__all__ = [
    "apply",
    "get_kept",
    "keep_workflow",
    "move_in",
    "move_stranded",
    "page",
    "present",
    "progress",
    "read_kept",
    "remove_workflow",
    "results",
    "start_workflow",
    "step_runs_after",
    "stranded_routes",
]
