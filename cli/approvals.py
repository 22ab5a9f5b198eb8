"""What agents ask people for."""

import json as jsonlib

import click

from seams.records.sessions import Approval

from . import clients, flags, terminal
from .terminal import examples


def describe(approval: Approval) -> str:
    """All that would run, never cut short, since the person decides on what is shown."""
    lines = [f"{approval.id}, for {approval.run_id}: {approval.prompt}"]
    for number, choice in enumerate(approval.choices, 1):
        lines.append(f"  {f'{number}.' if _numbered(approval) else '-'} {choice}".replace("\n", "\n    | "))
    if approval.tool and not approval.question:
        lines.append(f"  tool: {approval.tool}")
    for name, value in ({} if approval.question else approval.arguments or {}).items():
        text = value if isinstance(value, str) else jsonlib.dumps(value, ensure_ascii=False)
        lines.append(f"  {name}: {text}".replace("\n", "\n    | "))
    for run in approval.show:
        lines.append(f"  {run.name or 'run'} ({run.run_id}, {run.state}):")
        for text in filter(None, [run.output, run.diff]):
            lines.append("    | " + text.removesuffix("\n").replace("\n", "\n    | "))
        if remark := run.remark or ("It changed no file." if run.diff == "" else None):
            lines.append(f"    {remark}")
    if approval.expires_at:
        when = terminal.relative(approval.expires_at)
        lapses = f"It lapses {when} without `seams answer {approval.id} TEXT`."
        lines.append(f"  {lapses}" if approval.question else f"  It is denied {when} unless it is decided.")
    return "\n".join(lines)


def command_for(approval: Approval) -> str:
    return f"seams answer {approval.id} TEXT" if approval.question else f"seams approve {approval.id}"


def _numbered(approval: Approval) -> bool:
    """Not where a number could be an answer in itself."""
    return not any(character.isdigit() for choice in approval.choices for character in choice)


def chosen(approval: Approval, typed: str) -> str:
    """The choice that a number stands for, or else what was typed."""
    numbers = {str(number): choice for number, choice in enumerate(approval.choices, 1) if _numbered(approval)}
    return numbers.get(typed, typed)


@click.command(epilog=examples("seams approvals", "seams approvals --run run_k3x --json"))
@click.option("--run", "run_id", metavar="ID", help="Only those of this run and its descendants.")
@click.option("--session", "session_id", metavar="ID", help="Only those of this session.")
@flags.json
def approvals(run_id: str | None, session_id: str | None, json: bool) -> None:
    """List what waits for a person's decision or answer."""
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
    """Refuse what was asked for, or decline a question. ID is the approval's or its run's."""
    approval = clients.client().deny(some_id, reason)
    terminal.say(f"{approval.id} is {approval.state}.")


@click.command(epilog=examples("seams answer run_k3x 'Use the staging database'"))
@click.argument("some_id", metavar="ID")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def answer(some_id: str, words: tuple[str, ...]) -> None:
    """Answer an agent's question. ID is the question's or its run's.

    TEXT is any answer, or the number of a choice as `seams approvals` shows it.
    """
    client = clients.client()
    asked = client.approval(some_id)
    terminal.say(f"{asked.id} is answered: {client.answer(asked.id, chosen(asked, ' '.join(words))).answer}")
