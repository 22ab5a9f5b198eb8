"""Jobs: shell commands, as runs."""

from seams.ledger.jobs.handler import show_output
from seams.ledger.jobs.transitions import (
    Ending,
    attach_output,
    draft_job,
    finish_job,
    finish_jobs,
    lacks_output,
    may_retry,
    never_began,
    new_job,
    rerun_job,
    submit_job,
    submit_jobs,
)

__all__ = [
    "Ending",
    "attach_output",
    "draft_job",
    "finish_job",
    "finish_jobs",
    "lacks_output",
    "may_retry",
    "never_began",
    "new_job",
    "rerun_job",
    "show_output",
    "submit_job",
    "submit_jobs",
]
