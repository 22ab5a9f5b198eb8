"""Saying so when something is piped into a command that does not pass it on."""

import os
import stat
import sys
from contextlib import suppress

from . import terminal


def warn_if_unread(remedy: str) -> bool:
    """It reads nothing, since the data may be meant for a loop around the command, and a pipe may never end."""
    with suppress(OSError, ImportError):
        from fcntl import ioctl
        from termios import FIONREAD

        mode = os.fstat(0).st_mode
        if (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)) and int.from_bytes(ioctl(0, FIONREAD, bytes(4)), sys.byteorder):
            terminal.warn([f"What is on standard input was not passed on. {remedy} `</dev/null` silences this."])
            return True
    return False
