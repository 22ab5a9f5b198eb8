"""Webhooks: what became of them, and the secret that signs them."""

import click

from seams.records.webhooks import Delivery

from . import clients, flags, terminal
from .terminal import examples


@click.group(epilog=examples("seams run --webhook https://example.com/done -- make", "seams webhook secret"))
def webhook() -> None:
    """Look into the webhooks that runs send."""


@webhook.command(epilog=examples("seams webhook ls run_k3x"))
@flags.json
@click.argument("run_id", metavar="ID")
def ls(run_id: str, json: bool) -> None:
    """List a run's webhooks, and how their delivery went."""

    def row(each: Delivery) -> list[object]:
        coming = each.next_at and terminal.relative(each.next_at)
        return [each.id, each.type, each.receiver, each.state, each.tries, coming, each.error]

    page = clients.client().deliveries(run_id)
    terminal.listing(page, json, "ID TYPE RECEIVER STATE TRIES NEXT ERROR", row, "It has sent no webhook.")


@webhook.command(epilog=examples("seams webhook secret"))
def secret() -> None:
    """Print the secret with which a receiver checks signatures."""
    terminal.say(clients.client().webhook_secret())
