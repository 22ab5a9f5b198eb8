"""The commands that stand in for a command in the caller's shell."""

import json
import sys
from functools import partial
from typing import Any

import click

from seams.client import local, streams
from seams.client.transport import finish
from seams.client.uploads import uploaded

from . import clients, flags, foreground, stdin, terminal
from .foreground import STREAMS
from .terminal import examples

NO_INPUT = "A job's own is empty: move the pipe into its command, or send a file with --upload."


@click.command(
    context_settings=flags.TAKES_A_COMMAND,
    epilog=examples(
        "seams run -- 'make test | tail'",
        "seams run -d --timeout 2h --label gpu=a100 -- python train.py",
        "seams run --each files.txt -- 'gzip \"$ITEM\"'",
    ),
)
@flags.detach
@flags.of_a_run
@flags.of_a_job
@click.option("--clean-env", is_flag=True, help="Pass none of this shell's variables.")
@click.option("--each", metavar="FILE", help="A job for each line or row, with it in $ITEM, or as the command. Or -.")
@flags.key
@click.argument("command", nargs=-1, metavar="COMMAND...")
def run(
    command: tuple[str, ...], detach: bool, clean_env: bool, each: str | None, key: str | None, **options: Any
) -> None:
    """Run a command as a job.

    One argument is a shell line, and several are an argv. The output and the exit code are the command's own: 124
    on a timeout, 128+n on a signal, 125 if it was cancelled or lost or the service failed. Ctrl-C detaches.
    """
    if not (command or each):
        raise click.UsageError("Missing argument 'COMMAND...'.")
    api = clients.connection()
    if each:
        from . import batches  # it loads pydantic

        shared = flags.command_of(command) if command else None
        run_ids = batches.submit(api, each, shared, flags.given(options), key, clean_env)
        return terminal.say("\n".join(run_ids)) if detach else sys.exit(batches.follow(api, run_ids))
    spec = finish(uploaded(api, flags.given(options), key)) | {"command": flags.command_of(command)}
    body = api.placed(spec, {} if clean_env else local.callers_variables())
    run_id = finish(api.create("/jobs", body, key, [spec, clean_env]))["id"]
    warned = stdin.warn_if_unread(NO_INPUT)
    if detach:
        terminal.say(run_id)
        return None
    try:
        with foreground.detaching(run_id):
            job = foreground.follow_job(api, run_id)
    except BrokenPipeError:
        finish(api.call("POST", f"/runs/{run_id}/cancel"))  # in a shell, SIGPIPE would end it
        raise
    if not warned:  # a slow writer has had time by now
        stdin.warn_if_unread(NO_INPUT)
    if job.get("error") or (job["state"] != "succeeded" and job.get("reason") != "exit"):
        terminal.note(foreground.epitaph(job))
    sys.exit(foreground.exit_code(job))


@click.command(epilog=examples("seams logs -f run_k3x", "seams logs --stream stderr --attempt 1 run_k3x"))
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@click.option("--stream", type=click.Choice(STREAMS), help="Only this stream, on stdout.")
@click.option("--attempt", type=click.IntRange(1), help="An earlier attempt.")
@click.argument("run_id", metavar="ID")
def logs(run_id: str, follow: bool, stream: str | None, attempt: int | None) -> None:
    """Print a job's output, what happened in a turn, or the output of a workflow's steps."""
    api = clients.connection()
    found = finish(streams.get_run(api, run_id))
    if found["kind"] == "turn":
        from .transcript import print_turn

        # A workflow's turn gets its session when its step begins, and one that is skipped never does.
        while follow and not found["session_id"] and not streams.is_final(found):
            found = finish(streams.get_run(api, found["id"], foreground.LOOK_SECONDS))
        if found["session_id"]:
            print_turn(clients.client(), found["session_id"], found["id"], follow)
        else:
            terminal.note(f"{found['id']} has not begun. See `seams why {found['id']}`.")
        return
    if found["kind"] == "workflow" and not found.get("function"):
        from . import progress

        if follow:
            progress.follow(clients.client(), found["id"])
        progress.print_output(clients.client(), found["id"])
        return
    routes = [(stream, "stdout")] if stream else [(name, name) for name in STREAMS]
    copies = [partial(foreground.copy_output, api, found["id"], name, attempt, follow, to) for name, to in routes]
    if follow:
        foreground.side_by_side([*copies, partial(foreground.await_end, api, found["id"])])
    else:
        for copy in copies:
            copy()
    if found["kind"] == "workflow" and not stream:
        from . import progress

        progress.print_output(clients.client(), found["id"])
        if found.get("waits_at") and not follow:
            terminal.note(f"It waits at {found['waits_at']}.")


@click.command(epilog=examples('seams wait "$(seams run -d -- make)" && echo built'))
@click.option("--json", "as_json", is_flag=True, help="Print each run, a line each.")
@click.argument("run_ids", metavar="ID...", nargs=-1, required=True)
def wait(run_ids: tuple[str, ...], as_json: bool) -> None:
    """Wait for runs to end.

    It exits as `run` would for the first of them that did not succeed.
    """
    api, codes = clients.connection(), []
    for found in [finish(streams.get_run(api, run_id)) for run_id in run_ids]:
        with foreground.detaching(found["id"]):
            ended = found if streams.is_final(found) else foreground.await_end(api, found["id"])
        if as_json:
            terminal.say(json.dumps(ended))
        elif ended["state"] != "succeeded":
            terminal.note(foreground.epitaph(ended))
        codes.append(foreground.exit_code(ended))
    sys.exit(next(filter(None, codes), 0))
