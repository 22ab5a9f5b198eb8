"""Named workspaces."""

import click

from seams.records.fleet import Workspace

from . import clients, flags, terminal
from .terminal import examples


def _row(each: Workspace) -> list[object]:
    return [each.name, each.volume, terminal.relative(each.last_used_at), ", ".join(each.workers) or "none"]


@click.group(epilog=examples("seams workspace ls", "seams workspace release builds"))
def workspace() -> None:
    """List, remove and release named workspaces."""


@workspace.command(epilog=examples("seams workspace ls"))
@flags.paging
def ls(json: bool, limit: int, cursor: str | None) -> None:
    """List them, with their volumes, their last use and their live workers."""
    page = clients.client().workspaces(limit=limit, cursor=cursor)
    terminal.listing(page, json, "NAME VOLUME USED WORKERS", _row, "No workspaces.")


@workspace.command(epilog=examples("seams workspace rm builds"))
@click.argument("name")
def rm(name: str) -> None:
    """Delete one, with its files."""
    clients.client().delete_workspace(name)
    terminal.say(f"{name} is removed.")


@workspace.command(epilog=examples("seams workspace release builds"))
@click.argument("name")
def release(name: str) -> None:
    """Free one from a lost volume, so that its runs start in an empty folder."""
    clients.client().release_workspace(name)
    kept = "from its snapshot if that is current, and otherwise " if name.startswith("ses_") else ""
    terminal.say(f"{name} is released. Its next run starts {kept}in an empty folder.")
