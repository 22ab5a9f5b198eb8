"""Agents' sessions."""

import sys
from typing import Any

import click

from seams.records.options import Mode
from seams.records.sessions import Hit, Session, UnreadMessage

from . import clients, flags, terminal
from .chat import Chat
from .runs import spending
from .terminal import examples
from .transcript import Transcript

_id = click.argument("session_id", metavar="ID")


@click.group(epilog=examples("seams session ls", "seams session attach ses_m2d"))
def session() -> None:
    """Read, search, fork and chat with agents' sessions."""


@session.command(epilog=examples("seams session ls"))
@click.option("--order", type=click.Choice(["created", "active"]), help="The newest first, or the last active.")
@flags.paging
def ls(json: bool, **paging: Any) -> None:
    """List sessions."""

    def row(each: Session) -> list[object]:
        state = "busy" if each.turn_id else "idle"
        tokens = (each.total_usage or each.usage).tokens
        return [each.id, each.agent, state, terminal.relative(each.updated_at), f"{tokens:,}", each.title]

    page = clients.client().sessions(**paging)
    terminal.listing(page, json, "ID AGENT STATE UPDATED TOKENS TITLE", row, "No sessions. `seams ask` starts one.")


@session.command(epilog=examples("seams session show ses_m2d"))
@flags.json
@_id
def show(session_id: str, json: bool) -> None:
    """Show a session and its transcript."""
    client = clients.client()
    found = client.session(session_id)
    if json:
        terminal.as_json(found)
        return
    total = found.total_usage
    terminal.details(
        found.model_dump(include={"id", "agent", "workspace", "cwd"})
        | {"parent": found.parent_id, "forked from": found.forked_from, "turn": found.turn_id, "events": found.seq}
        | {"usage": spending(found.usage), "with subagents": spending(total) if total != found.usage else None}
        | {"created": found.created_at}
    )
    transcript = Transcript(sys.stdout)
    for event in client.events(found.id):
        transcript.add(event)


@session.command(epilog=examples("seams session attach ses_m2d"))
@click.option(
    "--mode",
    type=click.Choice([mode.value for mode in Mode]),
    default=Mode.STEER.value,
    show_default=True,
    help="What a message does while the agent is busy.",
)
@_id
def attach(session_id: str, mode: str) -> None:
    """Follow a session live, and talk to it."""
    Chat(clients.client(), session_id, mode).run()


@session.command(epilog=examples("seams session unread ses_m2d"))
@flags.json
@_id
def unread(session_id: str, json: bool) -> None:
    """List the messages that its agent has not read."""

    def row(message: UnreadMessage) -> list[object]:
        return [message.id, message.state, terminal.one_line(message.text)]

    terminal.listing(clients.client().unread(session_id), json, "ID STATE TEXT", row, "No message is unread.")


@session.command(epilog=examples("seams session withdraw ses_m2d msg_x7kq2mvd4hs3bn5a"))
@_id
@click.argument("message_id", metavar="MESSAGE")
def withdraw(session_id: str, message_id: str) -> None:
    """Take back a message that `unread` lists."""
    clients.client().withdraw(session_id, message_id)
    terminal.say(f"Withdrew {message_id}.")


@session.command(epilog=examples("seams session search flaky test"))
@flags.paging
@click.argument("words", nargs=-1, required=True)
def search(words: tuple[str, ...], json: bool, **paging: Any) -> None:
    """Search all that was said and done in sessions."""

    def row(hit: Hit) -> list[object]:
        return [hit.session_id, hit.seq, hit.type, terminal.relative(hit.time), hit.snippet]

    page = clients.client().search(" ".join(words), **paging)
    terminal.listing(page, json, "SESSION SEQ TYPE WHEN TEXT", row, "Nothing matches.")


@session.command(epilog=examples("seams ask --session \"$(seams session fork ses_m2d --seq 12)\" 'Try another way'"))
@click.option("--seq", type=int, help="The last event to keep. By default, all are kept.")
@click.option("--files", is_flag=True, help="Give it its own copy of the folder, as that was then.")
@flags.key
@_id
def fork(session_id: str, seq: int | None, files: bool, key: str | None) -> None:
    """Copy a session, and print the copy's id."""
    terminal.say(clients.client().fork(session_id, seq, files=files, key=key).id)


@session.command(epilog=examples("seams session export ses_m2d > session.jsonl"))
@_id
def export(session_id: str) -> None:
    """Print a session's events as JSON Lines."""
    for event in clients.client().events(session_id):
        terminal.as_json(event, indent=None)


@session.command(epilog=examples("seams session rm ses_m2d"))
@_id
def rm(session_id: str) -> None:
    """Delete a session and its log."""
    client = clients.client()
    found = client.session(session_id)
    client.delete_session(found.id)
    terminal.say(f"Deleted {found.id}.")


@session.command(epilog=examples("seams session rebuild"))
def rebuild() -> None:
    """Rebuild usage and the search index from the logs."""
    terminal.say(f"Rebuilt {terminal.count(clients.client().rebuild_sessions(), 'session')}.")
