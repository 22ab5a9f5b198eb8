"""What agents ask people for."""

import json as jsonlib

import click

from seams.records.sessions import Approval

from . import clients, flags, terminal
from .terminal import examples


def describe(approval: Approval) -> str:
    """All that would run, never cut short, since the person decides on what is shown."""
    lines = [f"{approval.id}, for {approval.run_id}: {approval.prompt}"]
    if approval.tool:
        lines.append(f"  tool: {approval.tool}")
    for name, value in (approval.arguments or {}).items():
        text = value if isinstance(value, str) else jsonlib.dumps(value, ensure_ascii=False)
        lines.append(f"  {name}: {text}".replace("\n", "\n    | "))
    for run in approval.show:
        lines.append(f"  {run.name or 'run'} ({run.run_id}, {run.state}):")
        for text in filter(None, [run.output, run.diff]):
            lines.append("    | " + text.removesuffix("\n").replace("\n", "\n    | "))
        if remark := run.remark or ("It changed no file." if run.diff == "" else None):
            lines.append(f"    {remark}")
    if approval.expires_at:
        lines.append(f"  It is denied {terminal.relative(approval.expires_at)} unless it is decided.")
    return "\n".join(lines)


@click.command(epilog=examples("seams approvals", "seams approvals --run run_k3x --json"))
@click.option("--run", "run_id", metavar="ID", help="Only those of this run and its descendants.")
@click.option("--session", "session_id", metavar="ID", help="Only those of this session.")
@flags.json
def approvals(run_id: str | None, session_id: str | None, json: bool) -> None:
    """List what waits for a person's decision."""
    page = clients.client().approvals(run_id=run_id, session_id=session_id)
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
    approval = clients.client().approve(some_id, reason)
    terminal.say(f"{approval.id} is {approval.state}.")


@click.command(epilog=examples("seams deny run_k3x --reason 'Push to a branch, not to main'"))
@click.option("--reason", help="The agent is told this.")
@click.argument("some_id", metavar="ID")
def deny(some_id: str, reason: str | None) -> None:
    """Refuse what was asked for. ID is the approval's or its run's."""
    approval = clients.client().deny(some_id, reason)
    terminal.say(f"{approval.id} is {approval.state}.")
