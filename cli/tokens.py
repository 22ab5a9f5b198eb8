"""Tokens, and links that sign in to the console."""

from datetime import UTC, datetime

import click

from seams.errors import Conflict
from seams.records.tokens import Token

from . import clients, flags, terminal
from .terminal import examples


def _row(each: Token) -> list[object]:
    expiry = "never"
    if each.expires_at:
        expiry = terminal.relative(each.expires_at) if each.expires_at > datetime.now(UTC) else "expired"
    return [each.id, each.name, terminal.relative(each.created_at), each.created_by, expiry, ",".join(each.scopes)]


@click.group(epilog=examples("seams token create ci --scope submit --expires-in 90d", "seams token revoke ci"))
def token() -> None:
    """Give people and programs access of their own."""


@token.command(
    epilog=examples("seams token create ada --scope read,approve", "seams token create alerts --scope start:triage")
)
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    callback=flags.words,
    help="read, approve, submit, start:WORKFLOW or admin. Repeat it, or use commas.",
)
@click.option("--expires-in", metavar="DURATION", help="By default it never expires.")
@flags.json
@click.argument("name")
def create(name: str, scopes: list[str], expires_in: str | None, json: bool) -> None:
    """Make a token, and print it this once.

    With submit it can run any command, so it is as strong as the user that the workers run as.
    """
    made = clients.client().create_token(name, scopes, expires_in=expires_in)
    if made.token is None:
        raise Conflict(f"The token was made, and the answer was lost. Run `seams token revoke {name}`, and try again.")
    if json:
        terminal.as_json(made)
    else:
        terminal.say(made.token)
        terminal.note("Keep it now: it cannot be shown again.")


@token.command(epilog=examples("seams token ls"))
@flags.json
def ls(json: bool) -> None:
    """List tokens."""
    terminal.listing(clients.client().tokens(), json, "ID NAME CREATED BY EXPIRES SCOPES", _row, "No tokens.")


@token.command(epilog=examples("seams token revoke ci"))
@click.argument("name")
def revoke(name: str) -> None:
    """End a token, and the sign-ins made with it."""
    clients.client().revoke_token(name)
    terminal.say(f"Revoked the token {name}.")


@click.command(epilog=examples("seams console", "SEAMS_TOKEN=$(cat ada.token) seams console"))
def console() -> None:
    """Print a link that signs in to the console.

    It works once, within 15 minutes, and gives the scopes of your token.
    """
    terminal.say(clients.client().console_link())
