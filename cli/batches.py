"""`seams run --each`: a job for each entry of a file."""

from pathlib import Path
from typing import Any

from seams.client import batches
from seams.client.connection import Connection, Fields
from seams.client.item_files import read_items
from seams.client.transport import finish
from seams.domain import items, templates

from . import foreground, terminal


def _jobs(file: str, command: str | list[str] | None) -> list[Any]:
    path = Path("/dev/stdin" if file == "-" else file)
    if command is None:
        # A spreadsheet's empty cell leaves the option as it is.
        found = read_items(path, items.from_commands, "")
        return [{k: v for k, v in job.items() if v != ""} if isinstance(job, dict) else job for job in found]
    return [{"command": command, "env": templates.item_variables(item)} for item in read_items(path, if_none="")]


def submit(
    api: Connection, file: str, command: str | list[str] | None, options: Fields, key: str | None, clean_env: bool
) -> list[str]:
    return [run["id"] for run in finish(batches.submit(api, _jobs(file, command), options, key, clean_env))]


def follow(api: Connection, run_ids: list[str]) -> int:
    """Print each one's output in turn. The exit code is that of the first that did not succeed."""
    codes = []
    for number, run_id in enumerate(run_ids, 1):
        try:
            job = foreground.follow_job(api, run_id)
        except (KeyboardInterrupt, BrokenPipeError):
            terminal.note(f"Detached at job {number:,} of {len(run_ids):,}. They go on: see `seams ls`.")
            raise
        if code := foreground.exit_code(job):
            terminal.note(f"Job {number:,}: {foreground.epitaph(job)}")
            codes.append(code)
    if codes:
        terminal.note(f"{len(codes):,} of {len(run_ids):,} jobs did not succeed.")
    return codes[0] if codes else 0
