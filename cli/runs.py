"""Looking at runs, and ending or repeating them."""

import json as jsonlib
import shlex
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from seams.domain.templates import as_text
from seams.errors import NotFound, SeamsError
from seams.records.durations import format_duration
from seams.records.moments import parse_moment
from seams.records.resources import format_memory
from seams.records.runs import Kind, Run, State, Usage

from . import clients, flags, foreground, progress, terminal
from .terminal import examples

HEADINGS = "ID KIND STATE CREATED TOOK WHAT"


def row(run: Run) -> list[object]:
    what = _command(run) or run.text or ""
    name = run.name if run.item is None else f"{run.name} [{terminal.one_line(as_text(run.item), 60)}]"
    named = f"{name}: {what}" if name and what else name or what
    return [run.id, run.kind, _state(run), terminal.relative(run.created_at), _took(run), named]


def spending(usage: Usage | None) -> str | None:
    if not usage or not usage.tokens:
        return None
    counts = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return counts + f", ${usage.cost:.4f}" * bool(usage.cost) + " (estimated)" * usage.estimated


def _command(run: Run) -> str | None:
    return shlex.join(run.command) if isinstance(run.command, list) else run.command


def _state(run: Run) -> str:
    if run.reason == "exit" and run.kind is Kind.JOB:
        return f"{run.state} (signal {run.signal})" if run.signal else f"{run.state} (exit {run.exit_code})"
    return f"{run.state} ({run.reason})" if run.reason else run.state


def _took(run: Run) -> str | None:
    return format_duration((run.finished_at or datetime.now(UTC)) - run.started_at) if run.started_at else None


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | timedelta | None:
    """A time without an offset is on this machine's clock."""
    moment = parse_moment(text or "")
    return moment.astimezone() if isinstance(moment, datetime) and not moment.tzinfo else moment


def _asked(options: dict[str, Any]) -> dict[str, object]:
    return {
        **{name: options.get(name) for name in ("cwd", "workspace", "volume")},
        "labels": ", ".join(map("=".join, options.get("labels", {}).items())),
        "timeout": format_duration(timedelta(seconds=options["timeout"])) if "timeout" in options else None,
        "cpus asked": f"{options['cpus']:g}" if "cpus" in options else None,
        "memory asked": format_memory(options["memory"]) if "memory" in options else None,
        "gpus asked": options.get("gpus"),
    }


@click.command(
    epilog=examples(
        "seams ls --state running,waiting", "seams ls --tag nightly --json", "seams ls --worker gpu1 --since 2h"
    )
)
@click.option("--state", multiple=True, metavar="STATE", callback=flags.words, help=f"{', '.join(State)}.")
@click.option("--reason", help="Only those that wait, or have ended, for this reason: no-worker, timeout.")
@click.option("--kind", type=click.Choice([kind.value for kind in Kind]))
@click.option("--name", help="Only those with this name.")
@click.option("--tag", help="Only those with this tag.")
@click.option("-q", "--search", "q", metavar="TEXT", help="Only those with this in their name or command.")
@click.option("--parent", "parent_id", metavar="ID", help="Only this run's children.")
@click.option("--schedule", "schedule_id", metavar="ID", help="Only this schedule's.")
@click.option("--session", "session_id", metavar="ID", help="Only this session's.")
@click.option("--worker", metavar="NAME", help="Only those whose latest attempt was on this worker.")
@click.option("--submitted-by", metavar="NAME", help="Only those that were submitted with the token of this name.")
@click.option("--since", metavar="TIME", callback=_moment, help="Only those created since: '2030-01-31 09:00', or 2h.")
@click.option("--until", metavar="TIME", callback=_moment, help="Only those created before then.")
@click.option("--ended-since", metavar="TIME", callback=_moment, help="Only those that have ended since then.")
@flags.paging
def ls(json: bool, **filters: Any) -> None:
    """List runs, the newest first."""
    terminal.listing(clients.client().runs(**flags.given(filters)), json, HEADINGS, row, "No runs.")


@click.command(epilog=examples("seams show run_k3x", "seams show k3x --json"))
@flags.json
@click.argument("run_id", metavar="ID")
def show(run_id: str, json: bool) -> None:
    """Show a run, with a preview of its output."""
    client = clients.client()
    run = client.get(run_id)
    if json:
        terminal.as_json(run)
        return
    earlier = client.attempts(run.id).items if run.attempt > 1 else []
    asked, inputs = {}, {}
    with suppress(NotFound):  # an API of the first release has no such route
        asked = _asked(client.options(run.id).options)
        inputs = client.inputs(run.id) if run.kind is Kind.WORKFLOW else {}
    fields = {
        **run.model_dump(include={"id", "kind", "name"}),
        "state": _state(run),
        "warning" if run.may_still_run else "error": run.error,
        "model": run.model_trouble and run.model_trouble.sentence(time.time()),
        "folder": run.folder_note,
        "function": run.function,
        "waits at": run.waits_at,
        "command": None if run.function else _command(run),
        "message": None if run.text == run.function else run.text,
        "inputs": "\n".join(f"{name}={terminal.one_line(as_text(value), 200)}" for name, value in inputs.items()),
        "item": None if run.item is None else as_text(run.item),
        "tags": ", ".join(run.tags),
        "attempt": run.attempt if earlier else None,
        "earlier": "\n".join(f"{each.attempt}: {each.reason}, on {each.worker}" for each in earlier),
        "exit code": run.exit_code,
        "commit": run.commit,
        "worker": run.worker,
        "provider": run.provider,
        "session": run.session_id,
        "parent": run.parent_id,
        "retry of": run.retry_of,
        "schedule": run.schedule_id,
        "due": run.due_at,
        "created": run.created_at,
        "started": run.started_at,
        "finished": run.finished_at,
        "took": _took(run),
        **asked,
        "processor time": None if run.cpu_time is None else f"{run.cpu_time:,.2f}s",
        "peak memory": run.peak_memory and terminal.size(run.peak_memory),
        "submitted by": run.submitted_by,
        "cancelled by": run.cancelled_by,
        "usage": spending(run.usage),
        "output": run.output_locator if run.output is None else jsonlib.dumps(run.output, ensure_ascii=False),
    }
    terminal.details(fields)
    if run.kind is Kind.WORKFLOW and (steps := client.steps(run.id).items):
        print()
        terminal.table(progress.HEADINGS, map(progress.row, steps))
    for name, output in (("stdout", run.stdout), ("stderr", run.stderr)):
        if output and output.bytes:
            where = f", all of it at {output.locator}" if output.locator else ""
            terminal.say(f"\n{name} ({terminal.count(output.bytes, 'byte')}{where})\n{output.preview.rstrip()}")
    if run.answer:
        terminal.say(f"\n{run.answer}")


@click.command(epilog=examples("seams why run_k3x"))
@flags.json
@click.argument("run_id", metavar="ID")
def why(run_id: str, json: bool) -> None:
    """Say why a run waits, or how it ended."""
    answer = clients.client().why(run_id)
    if json:
        terminal.as_json(answer)
        return
    terminal.say("\n".join([answer.summary, *foreground.refusals(answer.model_dump(), ["can run it"])]))


@click.command(epilog=examples("seams cancel run_k3x run_p7q"))
@click.argument("run_ids", metavar="ID...", nargs=-1, required=True)
def cancel(run_ids: tuple[str, ...]) -> None:
    """End runs, with their processes and children."""
    client, failed = clients.client(), False
    for run_id in run_ids:
        try:
            run = client.cancel(run_id)
        except SeamsError as error:
            if error.status not in (404, 409, 422):
                raise
            terminal.note(str(error))
            failed = True
        else:
            already = f"had already ended: {_state(run)}" if run.state.final else "is being cancelled"
            terminal.say(f"{run.id} {'is cancelled' if run.state is State.CANCELLED else already}.")
            if run.may_still_run and run.error:
                terminal.note(run.error)
    sys.exit(int(failed))


@click.command(epilog=examples('seams logs -f "$(seams retry run_k3x)"'))
@flags.key
@click.option("--code", metavar="FILE", help="Corrected code, for a Python workflow or a task.")
@click.option("--command", metavar="LINE", help="A corrected command, for a job. Its other options stay.")
@click.option("--in-workflow", is_flag=True, help="For a step or an item: never alone, and with the steps after it.")
@click.argument("run_id", metavar="ID")
def retry(run_id: str, key: str | None, code: str | None, command: str | None, in_workflow: bool) -> None:
    """Run an ended run again, and print the new id.

    A workflow runs what failed, and all after that. A failed step or item takes its place in its workflow.
    """
    if code and command is not None:
        raise click.UsageError("Give --code for a Python function, or --command for a job, but not both.")
    if in_workflow and (code or command is not None):
        raise click.UsageError("A run with other code or another command runs alone. Leave out --in-workflow.")
    client = clients.client()
    if command is None:
        new = client.retry(run_id, key=key, code=code, in_workflow=in_workflow)
    else:
        new = client.rerun(run_id, key=key, command=command)
    terminal.warn(new.run.warnings)
    if new.run.parent_id:
        terminal.note(f"The workflow {new.run.parent_id} takes up its result.")
    terminal.say(new.id)


@click.command(epilog=examples("seams download run_k3x out"))
@click.argument("run_id", metavar="ID")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False))
def download(run_id: str, folder: str) -> None:
    """Lay out the files that a run has kept, and print their paths.

    Files of the same names are replaced. A workflow's go under STEP/, and a fan-out's under STEP/NUMBER/.
    """
    client = clients.client()
    if not (paths := client.download(run_id, folder)):
        run = client.get(run_id)
        remedy = "Name them with --save." if run.state.final else f"It is still {run.state}."
        raise NotFound(f"{run.id} has kept no files. {remedy}")
    terminal.say("\n".join(map(str, paths)))


@click.command(epilog=examples("seams diff run_k3x | git apply", "seams diff ses_m2d --stat"))
@click.option("--stat", is_flag=True, help="A line for each file, in place of the patch.")
@click.argument("some_id", metavar="ID")
def diff(some_id: str, stat: bool) -> None:
    """Print what a run or a whole session changed, as a patch."""
    patch = clients.client().diff(some_id, stat=stat)
    if not sys.stdout.isatty():
        terminal.write(patch, sys.stdout)
    elif patch:  # an agent wrote these files, and must not command the terminal through them
        terminal.say(patch.decode(errors="backslashreplace").removesuffix("\n"))
    else:
        terminal.note("Nothing changed.")


@click.command(epilog=examples("seams spill spill://f4k... --lines 500:520", "seams spill spill://f4k... --grep ERROR"))
@click.option("--bytes", metavar="A:B", help="From byte A, counted from 0, up to but not including B.")
@click.option("--lines", metavar="A:B", help="From line A, counted from 1, to line B.")
@click.option("--grep", metavar="PATTERN", help="The lines that match a regular expression, within --lines.")
@click.argument("locator")
def spill(locator: str, **part: str | None) -> None:
    """Read stored output, or a part of it."""
    for chunk in clients.client().spill(locator, **part):
        terminal.write(chunk, sys.stdout)
