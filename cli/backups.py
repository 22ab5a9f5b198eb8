"""Backing up the embedded service while it runs, and restoring it."""

import os
import sqlite3
import tarfile
import zlib
from contextlib import closing
from fnmatch import fnmatch
from gzip import BadGzipFile
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from seams.client import local
from seams.errors import Conflict, InvalidInput, SeamsError
from seams.runtime.atomic_files import DRAFT, replacing, sync_folder
from seams.runtime.home import Home
from seams.runtime.settings import Settings

from . import archive, terminal
from .terminal import examples

_LEDGER = "ledger.db"
_PASSING = ("*.lock", "*.sock", "sockets", "service.json*", "heartbeat", "logs", "workers", "lost+found", f"{DRAFT}*")
"""What belongs to the processes that ran in a home, and means nothing without them."""


def _lasting(home: Home) -> list[str]:
    return sorted(name for name in os.listdir(home.path) if not any(fnmatch(name, each) for each in _PASSING))


def _snapshot(ledger: Path, copy: Path) -> None:
    """One read transaction, which holds up no writer."""
    try:
        with closing(sqlite3.connect(ledger, timeout=30)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise SeamsError(f"Cannot copy {ledger} to {copy.parent.parent}: {error}.") from None
    copy.chmod(0o600)


@click.command(epilog=examples("seams backup seams-$(date +%F).tar.gz"))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Save the local service to a file, even while it runs.

    The file holds the ledger, output, workspaces, settings, secrets and the admin token. Keep it private.
    """
    settings = Settings.load()
    home, ledger = settings.home, settings.home.path / _LEDGER
    if settings.ledger != f"sqlite:///{ledger}":
        raise InvalidInput("SEAMS_LEDGER_URL names a ledger outside the home. Back that up with its database's tools.")
    if not ledger.exists():
        raise InvalidInput(f"There is no service in {home.path} to back up. Check SEAMS_HOME.")
    if os.path.lexists(file):
        raise Conflict(f"{file} exists. Choose another name, or delete it first.")
    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}. Make it first.")
    with TemporaryDirectory(prefix=DRAFT, dir=file.parent) as folder:
        # The ledger first: it names a segment only once that is stored, so all that it names is there to be copied.
        _snapshot(ledger, copy := Path(folder, _LEDGER))
        rest = {name: home.path / name for name in _lasting(home) if not name.startswith(_LEDGER)}
        with replacing(file) as into:
            unread = list(archive.pack(into, {_LEDGER: copy} | rest))
    terminal.say(f"Saved {home.path} to {file}, {terminal.size(file.stat().st_size)}.")
    for name, elsewhere in (("SEAMS_SPILL_URL", settings.spill_url), ("SEAMS_CONFIG", settings.config)):
        if elsewhere and not Path(elsewhere).is_relative_to(home.path):
            terminal.note(f"{name} is outside the home, so {elsewhere} is not in the backup. Copy it now.")
    if unread:
        first = f"{unread[0].filename} ({unread[0].strerror})"
        raise SeamsError(f"The backup lacks {terminal.count(len(unread), 'path')} that cannot be read, first {first}.")


@click.command(epilog=examples("SEAMS_HOME=/srv/seams seams restore seams-2027-03-01.tar.gz"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Fill an empty home from a backup."""
    home = Home.find()
    if local.supervised(home):
        raise Conflict(f"A service is running in {home.path}. Stop it with `seams down`, and move that folder away.")
    if found := _lasting(home.create()):
        raise Conflict(f"{home.path} is not empty: it has {found[0]}. Move it away, or set SEAMS_HOME to a new folder.")
    with TemporaryDirectory(prefix=DRAFT, dir=home.path) as folder:
        try:
            archive.unpack(file, Path(folder))
        except InvalidInput:
            raise
        except (tarfile.TarError, BadGzipFile, EOFError, zlib.error, ValueError) as error:
            raise InvalidInput(f"{file} is damaged, or is not a backup: {error}. Nothing was restored.") from None
        os.sync()
        for name in _lasting(Home(Path(folder))):
            Path(folder, name).rename(home.path / name)
    sync_folder(home.path)
    terminal.say(f"Restored {home.path}. `seams up` starts it, with the work that was open at the time of the backup.")
