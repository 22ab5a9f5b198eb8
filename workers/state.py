"""A worker's state folder, which it locks for as long as it lives. Its keeper's spools are in there."""

import fcntl
import logging
import re
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from seams.errors import InvalidInput
from seams.records.ids import new_id
from seams.runtime.home import Home, keep_first

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StateFolder:
    name: str
    path: Path
    holder: str
    """The folder's own id. Workers on other machines may have the same name, and hold other jobs."""


def _try_lock(home: Home, name: str) -> IO[str] | None:
    (home.workers / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (home.workers / name / "lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def lock_state(home: Home, name: str | None) -> Iterator[StateFolder]:
    """Without a name, the first free one after the host's. With one, it waits for the worker that it replaces."""
    if name is None:
        host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])
        names = (host if number == 1 else f"{host}-{number}" for number in count(1))
        name, lock = next((each, lock) for each in names if (lock := _try_lock(home, each)))
    elif not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name):
        raise InvalidInput(f"{name!r} cannot name a worker. Use up to 100 letters, digits, '_', '.' and '-'.")
    else:
        tries = count()
        while not (lock := _try_lock(home, name)):
            if next(tries) == 0:
                log.warning("A worker named %s is running in %s. Waiting for it to exit.", name, home.path)
            time.sleep(0.1)
    with lock:
        yield StateFolder(name, home.workers / name, keep_first(home.workers / name / "id", new_id("hold")))
