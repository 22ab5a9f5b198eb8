"""Limits that hold across all workers."""

from typing import Any

import click

from seams.records.limits import Limit

from . import clients, flags, terminal
from .terminal import examples

_HEADINGS = "NAME RUNNING WAITING RATE TOKENS SPEND"


def _row(each: Limit) -> list[object]:
    running = f"{each.running} of {each.concurrency}" if each.concurrency else each.running
    tokens = None if each.tokens is None else f"{each.tokens_used:,} of {each.tokens:,}"
    spend = None if each.spend is None else f"${each.spent:.2f} of ${each.spend:.2f}"
    return [each.name, running, each.waiting, each.rate, tokens, spend]


@click.group(epilog=examples("seams limit set deploy --concurrency 1", "seams run --limit deploy -- make deploy"))
def limit() -> None:
    """Bound how much runs at once, how often, and at what cost."""


@limit.command("set", epilog=examples("seams limit set 'repo:*' --concurrency 1", "seams limit set audit --spend 50"))
@click.option("--concurrency", type=int, help="Runs at once.")
@click.option("--rate", metavar="N/DURATION", help="Starts in a period: 10/m, 100/5m.")
@click.option("--tokens", type=int, help="Model tokens in all.")
@click.option("--spend", type=float, metavar="USD", help="Model cost in all.")
@click.argument("name")
def set_(name: str, **bounds: Any) -> None:
    """Make a limit, or replace its bounds.

    A name with a * counts each name that it matches apart.
    """
    terminal.table(_HEADINGS, [_row(made := clients.client().set_limit(name, **bounds))])
    if made.spend is not None and not made.spent:
        terminal.note("Cost comes from the `prices` of the model's row in seams.yml. A turn fails without them.")


@limit.command(epilog=examples("seams limit ls"))
@flags.json
def ls(json: bool) -> None:
    """List limits, with how much of each is in use."""
    terminal.listing(clients.client().limits(), json, _HEADINGS, _row, "No limits.")


@limit.command(epilog=examples("seams limit rm deploy"))
@click.argument("name")
def rm(name: str) -> None:
    """Delete a limit."""
    clients.client().delete_limit(name)
    terminal.say(f"Deleted the limit {name}.")
