"""Asking an agent."""

import json
import os
import sys
from typing import Any

import click

from seams.client import Client
from seams.client.connection import Fields
from seams.errors import Conflict, InvalidInput
from seams.records.sessions import DEFAULT_AGENT, Approval

from . import clients, flags, foreground, stdin, terminal
from .approvals import chosen, command_for, describe
from .terminal import examples
from .transcript import Transcript


@click.command(
    epilog=examples(
        "seams ask 'Run the tests and fix what fails'",
        "seams ask --session ses_m2d --mode steer 'Leave the docs alone'",
        "seams ask --image error.png 'What went wrong here?'",
        "git diff | seams ask -",
    )
)
@flags.detach
@flags.of_a_turn
@click.option("--image", "images", multiple=True, metavar="FILE", help="A PNG, JPEG, GIF or WebP image to show it.")
@flags.of_a_run
@flags.key
@click.argument("prompt", nargs=-1, required=True)
def ask(prompt: tuple[str, ...], detach: bool, **options: Any) -> None:
    """Send a message to an agent.

    The answer goes to stdout and progress to stderr. At a terminal, you approve and answer in place. A PROMPT of -
    is read from stdin. Ctrl-C detaches.
    """
    text = flags.read_text(sys.stdin, "The prompt") if prompt == ("-",) else " ".join(prompt)
    stdin.warn_if_unread("Give `-` in place of the prompt, and pipe all of that in.")
    if not text.strip():
        raise InvalidInput("The prompt is empty.")
    if options["mode"] and not options["session_id"]:
        raise InvalidInput("--mode says what to do if a session is busy. Name that with --session ID.")
    client = clients.client()
    if not options["session_id"]:
        _check_agent(client, options["agent"] or DEFAULT_AGENT, elsewhere=bool(options["labels"]))
    turn = client.ask(text, **flags.given(options))
    if detach:
        terminal.say(turn.id)
        return
    transcript, asked = Transcript(sys.stderr, progress=True), set[str]()
    ended: list[Fields] = []

    def narrate() -> None:
        for item in client.watch(str(turn.session_id), run_id=turn.id):
            transcript.add(item)

    def offer_approvals(run: Fields) -> None:
        for approval in client.approvals(run_id=turn.id).items:
            if approval.id not in asked:
                asked.add(approval.id)
                with transcript.lock:
                    _offer(client, approval, transcript)

    with foreground.detaching(turn.id):
        foreground.side_by_side(
            [narrate, lambda: ended.append(foreground.await_end(client.connection, turn.id, offer_approvals))]
        )
    [run] = ended
    answer = json.dumps(run.get("output")) if options["output_schema"] is not None else run.get("answer") or ""
    if run["state"] != "succeeded":
        terminal.note(foreground.epitaph(run))
    elif answer != transcript.streamed:
        print((terminal.harmless(answer) if sys.stdout.isatty() else answer).removesuffix("\n"), flush=True)
    if not options["session_id"]:
        terminal.note(f"Go on with `seams ask --session {turn.session_id} ...`")
    sys.exit(foreground.exit_code(run))


def _check_agent(client: Client, name: str, *, elsewhere: bool) -> None:
    """A fleet may yet gain a worker with the agent, but on one machine the turn would wait for ever."""
    clients.ensure_service(client)
    workers = client.workers().items
    agents = [agent for worker in workers for agent in worker.agents]
    named = [agent for agent in agents if agent.name == name]
    usable = [agent for agent in named if not agent.unavailable]
    ours = os.environ.get("SEAMS_MODEL") if name == DEFAULT_AGENT else None
    if workers and not usable and not elsewhere and client.connection.url is None:
        if not named and name != DEFAULT_AGENT:
            known = ", ".join(sorted({agent.name for agent in agents}))
            raise InvalidInput(f"No worker has an agent named {name!r}. The agents are: {known}.")
        cause = named[0].unavailable if named else "The default agent is not active. `seams config show` says why."
        modelless = not any(agent.model for agent in named)
        stale = " The service started without this shell's SEAMS_MODEL." if ours and modelless else ""
        raise InvalidInput(f"{cause}{stale}")
    if ours and (theirs := {agent.model for agent in usable if agent.model}) and ours not in theirs:
        terminal.note(
            f"This shell's SEAMS_MODEL is {ours}, but the service uses {', '.join(sorted(theirs))}. "
            "On the workers' machine, `seams config set model NAME` changes it."
        )


def _offer(client: Client, approval: Approval, transcript: Transcript) -> None:
    transcript.line(describe(approval), "yellow")
    if not flags.interactive():
        terminal.note(f"Waiting for `{command_for(approval)}` or `seams deny {approval.id}`.")
        return
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    sys.stderr.write(
        "Your answer? [Enter alone declines] " if approval.question else "Allow it? [y/N, or a reason to deny] "
    )
    sys.stderr.flush()
    # Not sys.stdin: Python aborts if it exits, after Ctrl-C, while a thread holds that buffer's lock.
    reply = os.read(sys.stdin.fileno(), 4096).decode(errors="replace").strip()
    try:
        if approval.question and reply:
            client.answer(approval.id, chosen(approval, reply))
        elif reply.lower() in ("y", "yes"):
            client.approve(approval.id)
        else:
            client.deny(approval.id, None if reply.lower() in ("", "n", "no") else reply)
    except Conflict as error:
        terminal.note(str(error))
