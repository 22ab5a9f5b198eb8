"""Workflows: graphs of steps, from a file or kept by name."""

import json as jsonlib
import shlex
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from seams.client.transport import finish
from seams.client.workflow_file import WorkflowFile, check_inputs, is_a_name
from seams.client.workflows import names_a_function
from seams.domain.workflow_warnings import warnings_of
from seams.errors import Forbidden, InvalidInput
from seams.records.options import shown
from seams.records.workflows import KINDS, Workflow, file_schema

from . import clients, flags, foreground, progress, terminal
from .terminal import examples

_dry_run = click.option("--dry-run", is_flag=True, help="Check it and print the plan, and change nothing.")


def _print_plan(steps: Mapping[str, Mapping[str, Any]]) -> None:
    def row(name: str, step: Mapping[str, Any]) -> list[object]:
        kind, each = next(kind for kind in KINDS if kind in step), step.get("for_each", 1)
        earlier = [*step.get("after", ()), *step.get("fetch", ()), *(each.values() if isinstance(each, dict) else ())]
        count = f"from {each['from']}" if isinstance(each, dict) else f"{each:,}"
        what = shlex.join(step[kind]) if isinstance(step[kind], list) else step[kind]
        return [name, kind, ",".join(dict.fromkeys(earlier)), step.get("when", step.get("if")), count, what]

    terminal.table("STEP KIND AFTER IF RUNS WHAT", (row(name, step) for name, step in steps.items()))


def _coming(kept: Workflow) -> str | None:
    return f"{terminal.moment(kept.next[0])} ({terminal.relative(kept.next[0])})" if kept.next else None


@click.group(epilog=examples("seams workflow start nightly.yml", "seams workflow apply nightly.yml"))
def workflow() -> None:
    """Run jobs, agents' turns, approvals and sleeps: as a graph in YAML, or from a Python function.

    show, logs, wait, cancel, retry and download take the id of a workflow that was started.
    """


@workflow.command(epilog=examples("seams workflow start ci.yml --input branch=fix", "seams workflow start -d nightly"))
@flags.detach
@click.option("-i", "--input", "inputs", multiple=True, metavar="K=V", callback=flags.pairs, help="An input.")
@flags.upload
@_dry_run
@flags.key
@click.argument("given", metavar="FILE|FILE.py:NAME|NAME")
def start(
    given: str, detach: bool, inputs: dict[str, str], upload: tuple[str, ...], dry_run: bool, key: str | None
) -> None:
    """Start a workflow, and show its steps as they go.

    It exits as `run` would for the step that failed. Ctrl-C detaches.
    """
    client = clients.client()
    if names_a_function(given):
        if dry_run:
            from seams.client.functions import check_workflow

            found, _ = finish(check_workflow(client.connection, given, inputs))
            return terminal.say(f"{found.name} takes these inputs. Its calls are known only once it runs.")
    elif is_a_name(given) and (inputs or dry_run):
        clients.ensure_service(client)
        with suppress(*[] if dry_run else [Forbidden]):  # a token may start a workflow that it may not read
            kept = client.get_workflow(given)
            if kept.steps:  # those of a function are checked by the API, against their types
                check_inputs(inputs, kept.inputs, kept.steps)
            if dry_run:
                terminal.warn(kept.warnings)
                return _print_plan(kept.steps)
    elif dry_run:
        (draft := WorkflowFile(given)).give(inputs)
        plan = draft.check().plan
        terminal.warn(map(draft.located, warnings_of(plan)))
        return _print_plan(shown(plan.spec.stored())["steps"])
    started = client.workflow(given, inputs, upload=upload, key=key)
    terminal.warn(started.run.warnings)
    if detach:
        return terminal.say(started.id)
    terminal.note(f"Started {started.id}.")
    ended = progress.follow(client, started.id)
    if ended["state"] == "succeeded" and ended.get("function"):
        terminal.note(f"{started.id} succeeded. What it and its calls printed: seams logs {started.id}")
        terminal.say(jsonlib.dumps(client.handle(started.id).result(), ensure_ascii=False))
    elif ended.get("function"):
        terminal.note(f"{ended.get('traceback') or ''}{foreground.epitaph(ended)}")
        terminal.note(
            f"`seams retry {started.id}` goes on from what succeeded, and with --code FILE in corrected code."
        )
    elif ended["state"] == "succeeded":
        terminal.note(f"{started.id} succeeded. Its steps' output: seams logs {started.id}")
    else:
        terminal.note(f"{foreground.epitaph(ended)}\n`seams retry {started.id}` runs what did not succeed.")
    sys.exit(foreground.exit_code(ended))


@workflow.command(epilog=examples("seams workflow apply nightly.yml --dry-run"))
@_dry_run
@flags.json
@click.argument("file")
def apply(file: str, dry_run: bool, json: bool) -> None:
    """Keep a workflow under its name, with its schedule. Repeating it is safe."""
    kept = clients.client().apply_workflow(file, dry_run=dry_run)
    terminal.warn(kept.warnings)
    if json:
        return terminal.as_json(kept)
    if dry_run and kept.steps:
        _print_plan(kept.steps)
    coming = f" It {'would run' if dry_run else 'runs'} next on {_coming(kept)}." if kept.next else ""
    return terminal.say(f"The workflow {kept.name} {'would be' if dry_run else 'is'} {kept.change}.{coming}")


@workflow.command(epilog=examples("seams workflow ls"))
@flags.paging
def ls(json: bool, **paging: Any) -> None:
    """List the workflows that are kept."""

    def row(kept: Workflow) -> list[object]:
        return [kept.name, len(kept.steps) or "Python", _coming(kept), kept.description]

    page = clients.client().workflows(**paging)
    terminal.listing(page, json, "NAME STEPS NEXT DESCRIPTION", row, "No workflows. `seams workflow apply` keeps one.")


@workflow.command(epilog=examples("seams workflow rm nightly"))
@click.argument("name")
def rm(name: str) -> None:
    """Delete a kept workflow and its schedule. Its runs stay."""
    clients.client().delete_workflow(name)
    terminal.say(f"Deleted the workflow {name}.")


@workflow.command(epilog=examples("seams workflow schema > workflow.schema.json"))
def schema() -> None:
    """Print the JSON Schema of a workflow's file, for editors."""
    print(jsonlib.dumps(file_schema(), indent=2))


@click.command(epilog=examples("seams signal run_k3x canary '{\"ok\": true}'"))
@flags.key
@click.argument("run_id", metavar="ID")
@click.argument("name")
@click.argument("value", default="null")
def signal(run_id: str, name: str, value: str, key: str | None) -> None:
    """Send a value, as JSON, to a Python workflow. It is kept until the workflow receives it."""
    try:
        parsed = jsonlib.loads(value)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The value is not JSON: {error}. Put text in double quotes, as in '\"yes\"'.") from None
    terminal.say(f"Sent {name} to {clients.client().signal(run_id, name, parsed, key=key).id}.")
