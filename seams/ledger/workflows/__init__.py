"""Workflows: those that are kept by name, and the steps of those that were started."""

from seams.ledger.workflows.creation import read_kept, start_workflow
from seams.ledger.workflows.files import step_files
from seams.ledger.workflows.handler import WorkflowHandler
from seams.ledger.workflows.kept import apply, apply_stored, keep_workflow, page, present, remove_workflow
from seams.ledger.workflows.queries import get_kept, step_runs_after
from seams.ledger.workflows.views import inputs_of, progress, results

__all__ = [
    "WorkflowHandler",
    "apply",
    "apply_stored",
    "get_kept",
    "inputs_of",
    "keep_workflow",
    "page",
    "present",
    "progress",
    "read_kept",
    "remove_workflow",
    "results",
    "start_workflow",
    "step_files",
    "step_runs_after",
]
