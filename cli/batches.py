"""`seams run --each`: a job for each entry of a file."""

import os
import re
from pathlib import Path
from typing import Any

from seams.client import batches
from seams.client.connection import Connection, Fields
from seams.client.item_files import read_items
from seams.client.transport import finish
from seams.domain import items, templates
from seams.errors import InvalidInput

from . import foreground, terminal

_LISTS = ("tags", "secrets", "limits", "after", "fetch", "save", "hosts", "retry_on")
_NAME_LENGTH = 60


def _own_options(job: Any) -> Any:
    """As a spreadsheet has them: an empty cell leaves the option as it is, and a list is one cell with commas."""
    if not isinstance(job, dict):
        return job
    given = {re.sub("[ -]", "_", name.lower()): value for name, value in job.items() if value != ""}
    cells = {name: value for name, value in given.items() if name in _LISTS and isinstance(value, str)}
    return given | {name: re.split(r"\s*,\s*", cell) for name, cell in cells.items()}


def _commands(path: Path) -> list[Any]:
    jobs = [_own_options(job) for job in read_items(path, items.from_commands, "")]
    if all(isinstance(job, dict) and "command" not in job for job in jobs):
        example = templates.variable("ITEM", next(iter(jobs[0]), "name"))
        raise InvalidInput(
            f"{path} has no column or field `command`. Add one, or give a command for all, as in -- 'echo ${example}'."
        )
    return jobs


def _check_use(command: str | list[str], variables: set[str]) -> None:
    """A command that misses its item would do the same wrong thing many times."""
    text, hint = command if isinstance(command, str) else " ".join(command), "as in -- 'gzip \"$ITEM\"'"
    if isinstance(command, list):
        if "--" in command[1:] and os.path.isfile(command[0]) and not os.access(command[0], os.X_OK):
            raise InvalidInput(f"--each takes one file, so {command[0]} would be the command. Join the files first.")
        if any(re.match(r"\S*\$\{?ITEM\S*$", word) for word in command) and "-c" not in command:
            raise InvalidInput(f"No shell fills in $ITEM among several arguments. Give one shell line, {hint}.")
    if re.search(r"\{\{\s*item\b", text) or ("ITEM" not in text and re.search(r"(^|\s)\{[./]*\}(\s|$)", text)):
        raise InvalidInput(f"Braces in a command are not filled in. The item is in $ITEM, {hint}.")
    # With a default, as in ${ITEM_X:-none}, the author knows that it may be unset.
    read, own = re.findall(r"\$\{?(ITEM_\w++)(?!:?[-=?+].*\})", text), re.findall(r"(?<![${\w])ITEM_\w+", text)
    if unknown := sorted(set(read) - set(own) - variables):
        known = ", ".join(f"${name}" for name in sorted(variables) if name.startswith("ITEM"))
        raise InvalidInput(f"${unknown[0]} would be empty in every job. There is only {known:.500}.")
    if "ITEM" not in text:
        terminal.note(
            f"The command does not name $ITEM, so its program must read that. Did your shell take it out? "
            f"Then use single quotes, {hint}."
        )


def _for_items(path: Path, command: str | list[str], options: Fields) -> list[Any]:
    """Each is named after its item, since all have the same command."""
    jobs: list[dict[str, Any]] = []
    for item in read_items(path, if_none=""):
        label = templates.as_text(next(iter(item.values()), "") if isinstance(item, dict) else item)
        name = options.get("name") or label.strip()[:_NAME_LENGTH] or None
        jobs.append({"command": command, "env": templates.item_variables(item), "name": name})
    _check_use(command, {name for job in jobs for name in job["env"]} | {*options.get("env", ()), *os.environ})
    return jobs


def submit(
    api: Connection, file: str, command: str | list[str] | None, options: Fields, key: str | None, clean_env: bool
) -> list[str]:
    path = Path("/dev/stdin" if file == "-" else file)
    if path.suffix.lower() in (".yml", ".yaml"):
        raise InvalidInput(f"--each reads lines, CSV or JSON, but no YAML. For a workflow: seams workflow start {path}")
    jobs = _commands(path) if command is None else _for_items(path, command, options)
    return [run["id"] for run in finish(batches.submit(api, jobs, options, key, clean_env))]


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
            name = f" ({job['name']!r})" if job.get("name") else ""
            terminal.note(f"Job {number:,}{name}: {foreground.epitaph(job)}")
            codes.append(code)
    if codes:
        terminal.note(f"{len(codes):,} of {len(run_ids):,} jobs did not succeed.")
    return codes[0] if codes else 0
