"""The service that `seams up` runs in a home: finding it, starting it, and working in the caller's folder."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from seams.errors import InvalidInput, SeamsError
from seams.runtime import atomic_files
from seams.runtime.home import Home

DEFAULT_PORT = 7326
START_SECONDS = 90


@dataclass(frozen=True)
class LocalService:
    """What a supervisor says of itself. It counts only while that supervisor holds the home's `service.lock`."""

    pid: int
    url: str

    def announce(self, home: Home) -> None:
        with atomic_files.replacing(home.path / "service.json") as draft:
            draft.write(json.dumps(asdict(self)).encode())


def withdraw(home: Home) -> None:
    (home.path / "service.json").unlink(missing_ok=True)


def lock_path(home: Home) -> Path:
    return home.path / "service.lock"


def supervised(home: Home) -> bool:
    """Whether a supervisor lives in `home`, ready or not. The test takes no lock, so it cannot turn one away."""
    try:
        lock = os.open(lock_path(home), os.O_RDWR)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise SeamsError(f"Cannot use the home {home.path}: {error.strerror}. Set SEAMS_HOME.") from None
    try:
        os.lockf(lock, os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(lock)
    return False


def ready(home: Home) -> bool:
    return supervised(home) and (home.path / "service.json").exists()


def find(home: Home) -> LocalService | None:
    """The service of `home`. One that is starting or stopping is waited for."""
    deadline = time.monotonic() + START_SECONDS
    while supervised(home):
        with suppress(FileNotFoundError):
            said = json.loads((home.path / "service.json").read_text())
            return LocalService(said["pid"], said["url"])
        if time.monotonic() > deadline:
            raise SeamsError(f"The local service neither starts nor stops. Its logs are in {home.logs}.")
        time.sleep(0.02)
    return None


def start(home: Home, *, workers: int = 1, port: int = DEFAULT_PORT) -> tuple[LocalService, bool]:
    """The service of `home`, once it is ready, and whether this call started it."""
    import subprocess

    with _one_starter(home.create()):
        if service := find(home):
            return service, False
        # The supervisor leaves this process at once, and closes the pipe when it is ready or has said why it is not.
        report = subprocess.run(
            [sys.executable, "-P", "-m", "seams.cli.supervisor", str(workers), str(port)],
            cwd=home.path,
            env=service_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
            errors="replace",
        ).stdout.strip()
        if service := find(home):
            return service, True
        raise SeamsError(report or f"The local service did not start. Its logs are in {home.logs}.")


@contextmanager
def _one_starter(home: Home) -> Iterator[None]:
    if sys.platform == "win32":
        raise SeamsError("The service runs on Linux and macOS. Set SEAMS_URL to the address of one.")
    import fcntl

    with (home.path / "start.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def service_environment(home: Home) -> dict[str, str]:
    """The caller's environment, for a process that works in the home and knows nothing of the caller's folder."""
    environ = {name: value for name, value in os.environ.items() if name not in ("PWD", "OLDPWD", "_")}
    return {name: anchored(name, value) for name, value in environ.items()} | {"SEAMS_HOME": str(home.path)}


def anchored(name: str, value: str) -> str:
    """The value of a setting, with a relative path in it made absolute."""
    if name == "SEAMS_LEDGER_URL" and value.startswith("sqlite:///") and value != "sqlite:///:memory:":
        return "sqlite:///" + os.path.abspath(value.removeprefix("sqlite:///"))
    if name in ("SEAMS_CONFIG", "SEAMS_SPILL_URL", "SEAMS_CA_FILE") and value and "://" not in value:
        return os.path.abspath(os.path.expanduser(value))
    return value


def localise(options: Mapping[str, Any], home: Home, inherit: Mapping[str, str]) -> dict[str, Any]:
    """A run's options for the local service: it works in the caller's folder, with the variables in `inherit`.

    A run that names labels, a provider or a volume may be meant for another machine, so it inherits no variables, and
    the folder only if it asks for one.
    """
    options = dict(options)
    elsewhere = any(options.get(need) for need in ("labels", "provider", "volume"))
    if not elsewhere and inherit:
        usable = {name: value for name, value in inherit.items() if name and _is_text(name + value)}
        options["env"] = usable | dict(options.get("env") or {})
    if isinstance(repo := options.get("repo"), str) and ":" not in repo and os.path.isdir(repo):
        options["repo"] = os.path.abspath(repo)
    if any(options.get(name) for name in ("workspace", "volume", "session_id", "repo", "start_from", "setup")):
        return options
    if options.get("cwd") or not (elsewhere or options.get("scratch")):
        options |= {
            "cwd": _folder(options.get("cwd") or ".", must_exist=not elsewhere),
            "volume": home.create().volume(),
        }
    return options


def callers_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("SEAMS_")}


def callers_path() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name == "PATH"}


def _folder(cwd: str, *, must_exist: bool) -> str:
    try:
        folder = os.path.abspath(cwd)
    except FileNotFoundError:
        raise InvalidInput("The current folder has been deleted. Change to another, or give a workspace.") from None
    if must_exist and not os.path.isdir(folder):
        raise InvalidInput(f"There is no folder {folder}. Make it, or give another cwd.")
    return folder


def _is_text(text: str) -> bool:
    """False for bytes that were not UTF-8, which JSON cannot carry."""
    return text.encode(errors="ignore").decode() == text
