"""Telling a running supervisor what to do."""

import json
import os
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from seams.client import local
from seams.errors import SeamsError
from seams.runtime.home import Home

STOP_SECONDS = 15
"""How long a role has between SIGTERM and SIGKILL."""


def control_socket(home: Home) -> Path:
    return home.broker_socket.with_name("ctl.sock")


def restart(home: Home, *, everything: bool, changed: Iterable[str]) -> None:
    """Restart the workers, or every role, after the variables `changed` were set. Returns when all is ready again."""
    with socket.socket(socket.AF_UNIX) as supervisor:
        supervisor.connect(str(control_socket(home)))
        supervisor.sendall(json.dumps({"everything": everything, "changed": list(changed)}).encode() + b"\n")
        with supervisor.makefile() as lines:
            reply = lines.readline()
    if error := json.loads(reply)["error"] if reply else "The service was stopped meanwhile.":
        raise SeamsError(error)


def stop(home: Home, service: local.LocalService) -> None:
    with suppress(ProcessLookupError):
        os.kill(service.pid, signal.SIGTERM)
    deadline = time.monotonic() + 3 * STOP_SECONDS
    while local.find(home) == service:
        if time.monotonic() > deadline:
            raise SeamsError(f"The supervisor, process {service.pid}, does not stop. Its logs are in {home.logs}.")
        time.sleep(0.02)
