"""Operating the service from a repository."""

import click

from . import clients, flags, terminal
from .terminal import examples


@click.command(epilog=examples("seams apply ops --dry-run", "seams apply ops --prune"))
@click.option("--dry-run", is_flag=True, help="Check it and print what would change, and change nothing.")
@click.option("--prune", is_flag=True, help="Remove what an earlier apply of this set made, and the folder has lost.")
@click.option("--set", "name", metavar="NAME", help="The set's name. [default: the folder's]")
@flags.json
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False))
def apply(folder: str, dry_run: bool, prune: bool, name: str | None, json: bool) -> None:
    """Make the service match a folder of workflows, schedules and limits.

    It checks everything first, and changes all of it or nothing. Repeating it is safe.
    """
    applied = clients.client().apply(folder, set=name, prune=prune, dry_run=dry_run)
    terminal.warn(applied.warnings)
    if json:
        return terminal.as_json(applied)
    terminal.table("KIND NAME CHANGE", ([each.kind, each.name, each.change] for each in applied.changes))
    if any(each.change == "left" for each in applied.changes):
        terminal.note(
            f"What is `left` was made by the set {applied.name}, and is no longer declared. --prune removes it."
        )
    return terminal.note("That was a dry run, and nothing has changed.") if dry_run else None
