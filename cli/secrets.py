"""The secrets that this machine's workers hold: a file each, in the home."""

import json as jsonlib
import os
import re
import sys
from pathlib import Path

import click

from seams.errors import InvalidInput, NotFound
from seams.records.options import MAX_ARGUMENT_BYTES
from seams.runtime import atomic_files
from seams.runtime.home import Home
from seams.runtime.settings import Settings

from . import terminal
from .terminal import examples

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_VARIABLE = "SEAMS_SECRET_"


def _path(name: str) -> Path:
    if not _NAME.fullmatch(name):  # not repeated in the message, since it may be NAME=VALUE
        raise InvalidInput("A secret's name is a variable's: letters, digits and _. Its value is read from stdin.")
    return Home.find().secrets / name


@click.group(epilog=examples("seams secret set DEPLOY_TOKEN", "seams run --secret DEPLOY_TOKEN -- make deploy"))
def secret() -> None:
    """Keep secrets for the workers on this machine."""


@secret.command("set", epilog=examples("seams secret set DEPLOY_TOKEN", "seams secret set SSH_KEY < id_ed25519"))
@click.argument("name")
def set_(name: str) -> None:
    """Store a secret, read from stdin or a hidden prompt."""
    path = _path(name)
    if sys.stdin.isatty():
        value = os.fsencode(click.prompt(f"Value of {name}", hide_input=True, err=True))
    else:
        value = sys.stdin.buffer.read(MAX_ARGUMENT_BYTES + 1)
    if not value.strip() or b"\0" in value or len(value) > MAX_ARGUMENT_BYTES:
        raise InvalidInput(f"A secret is text of 1 byte to {MAX_ARGUMENT_BYTES // 1024} KiB, in UTF-8, with no NUL.")
    settings = Settings.load(Home.find().create())
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with atomic_files.replacing(path) as draft:
        draft.write(value)
    atomic_files.sync_folder(settings.home.path)
    terminal.say(f"Stored {name}.")
    if _VARIABLE + name in settings.environ:
        terminal.note(f"{_VARIABLE}{name} is set too, and a worker that has it prefers it.")
    if settings.url:
        terminal.note("Only the workers with this home have it. Set it on each worker's machine.")


@secret.command(epilog=examples("seams secret ls"))
@click.option("--json", is_flag=True, help="Print the names as JSON.")
def ls(json: bool) -> None:
    """List the names of secrets."""
    settings = Settings.load()
    files = {path.name for path in settings.home.secrets.glob("*") if _NAME.fullmatch(path.name)}
    names = sorted(files | {name.removeprefix(_VARIABLE) for name in settings.environ if name.startswith(_VARIABLE)})
    if json:
        terminal.say(jsonlib.dumps({"items": [{"name": name} for name in names], "cursor": None}, indent=2))
    elif names:
        terminal.say("\n".join(names))
    else:
        terminal.note("No secrets.")


@secret.command(epilog=examples("seams secret rm DEPLOY_TOKEN"))
@click.argument("name")
def rm(name: str) -> None:
    """Delete a stored secret."""
    try:
        _path(name).unlink()
    except FileNotFoundError:
        raise NotFound(f"No secret named {name} is stored in {Home.find().secrets}.") from None
    atomic_files.sync_folder(Home.find().secrets)
    terminal.say(f"Deleted {name}.")
