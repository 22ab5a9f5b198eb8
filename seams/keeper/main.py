"""Becoming the one keeper of a folder. Stdin is a socket to the client that started it."""

import fcntl
import os
import resource
import socket
from contextlib import suppress

from seams.keeper import family
from seams.keeper.protocol import SOCKET
from seams.keeper.server import Keeper

OPEN_FILES = 8192


def main(folder: str) -> None:
    if os.fork():  # The worker is left with no child to reap.
        os._exit(0)
    os.setsid()
    os.chdir(folder)
    try:
        fcntl.flock(os.open("lock", os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    first = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    family.adopt_orphans()
    family.reset_signals()
    with suppress(FileNotFoundError):
        os.unlink(SOCKET)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET)  # A relative name fits the length limit however deep the folder is.
    listener.listen()
    keeper = Keeper(folder, listener, _note_boot(), soft)
    os.chdir("/")
    keeper.welcome(first)
    keeper.run()
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder, SOCKET))
        if not keeper.commands:
            os.unlink(os.path.join(folder, "boot"))
    os._exit(0)


def _note_boot() -> bool:
    """Whether the host has restarted since a keeper last had processes in this folder."""
    boot = family.boot_id()
    with suppress(FileNotFoundError), open("boot") as file:
        if file.read() == boot:
            return False
    rebooted = os.path.exists("boot")
    with suppress(OSError), open("boot", "w") as file:  # A full disk must not keep finished jobs from being read.
        file.write(boot)
        file.flush()
        os.fsync(file.fileno())
    return rebooted
