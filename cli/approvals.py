"""What agents ask people for."""

import json as jsonlib
from contextlib import suppress

import click

from seams.client import Client
from seams.errors import Conflict, NotFound
from seams.records.sessions import Approval

from . import connecting, flags, terminal
from .terminal import examples


def describe(approval: Approval) -> str:
    """All that would run, never cut short, since the person decides on what is shown."""
    lines = [f"{approval.id}, for {approval.run_id}: {approval.prompt}"]
    if approval.tool:
        lines.append(f"  tool: {approval.tool}")
    for name, value in (approval.arguments or {}).items():
        text = value if isinstance(value, str) else jsonlib.dumps(value, ensure_ascii=False)
        lines.append(f"  {name}: {text}".replace("\n", "\n    | "))
    if approval.expires_at:
        lines.append(f"  It is denied {terminal.relative(approval.expires_at)} unless it is decided.")
    return "\n".join(lines)


def _pending(client: Client, some_id: str) -> str:
    """The id of the approval that `some_id` names, or of the only one that the run of that id waits for."""
    if not some_id.startswith("run_"):
        with suppress(NotFound):
            return client.approval(some_id).id
    try:
        run = client.get(some_id)
    except NotFound:
        raise NotFound(f"No approval or run has the id {some_id!r}. `seams approvals` lists them.") from None
    ids = [approval.id for approval in client.approvals(run_id=run.id).items]
    if not ids:
        raise NotFound(f"{run.id} waits for no approval. Its state is {run.state}.")
    if len(ids) > 1:
        raise Conflict(f"{run.id} waits for {len(ids)} approvals. Name one: {', '.join(ids)}.")
    return ids[0]


@click.command(epilog=examples("seams approvals", "seams approvals --run run_k3x --json"))
@click.option("--run", "run_id", metavar="ID", help="Only those of this run and its descendants.")
@click.option("--session", "session_id", metavar="ID", help="Only those of this session.")
@flags.json
def approvals(run_id: str | None, session_id: str | None, json: bool) -> None:
    """List what waits for a person's decision."""
    page = connecting.client().approvals(run_id=run_id, session_id=session_id)
    if json:
        terminal.as_json(page)
    elif page.items:
        terminal.say("\n\n".join(map(describe, page.items)))
    else:
        terminal.note("Nothing waits for approval.")


@click.command(epilog=examples("seams approve run_k3x"))
@click.option("--reason", help="Kept with the decision.")
@click.argument("some_id", metavar="ID")
def approve(some_id: str, reason: str | None) -> None:
    """Allow what was asked for. ID is the approval's or its run's."""
    client = connecting.client()
    approval = client.approve(_pending(client, some_id), reason)
    terminal.say(f"{approval.id} is {approval.state}.")


@click.command(epilog=examples("seams deny run_k3x --reason 'Push to a branch, not to main'"))
@click.option("--reason", help="The agent is told this.")
@click.argument("some_id", metavar="ID")
def deny(some_id: str, reason: str | None) -> None:
    """Refuse what was asked for. ID is the approval's or its run's."""
    client = connecting.client()
    approval = client.deny(_pending(client, some_id), reason)
    terminal.say(f"{approval.id} is {approval.state}.")
