"""One process of the embedded service: how it starts, where it logs, and what it said when it failed."""

import os
import shutil
import signal
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import NoReturn

from seams.errors import SeamsError
from seams.runtime.home import Home
from seams.runtime.settings import Settings

MAX_LOG_BYTES = 5 * 2**20
LONGEST_BACKOFF = 30.0
STEADY_SECONDS = 60.0
"""A role that lived this long is restarted at once."""

BROKER, API, SCHEDULER = "broker", "api", "scheduler"
MODULES = {API: "seams.api.main", SCHEDULER: "seams.scheduler.main", "worker": "seams.workers.main"}

# A fork shares the libraries that the supervisor has imported, which saves each role a second and most of its
# memory. On macOS the system's own libraries are not safe in a forked process.
FORKS = sys.platform == "linux"

_REFUSED = "Cannot start: "


class Role:
    def __init__(self, name: str, home: Home) -> None:
        self.name = name
        self.is_worker = name not in (BROKER, API, SCHEDULER)
        self.log = home.logs / f"{'worker-' * self.is_worker}{name}.log"
        self.pid: int | None = None
        self.due = 0.0
        """When it may be started again."""
        self._home = home
        self._started = 0.0
        self._backoff = 0.0
        self._log_start = 0
        self._status = 0

    def start(self, group: int, listener: int, private: Iterable[int]) -> None:
        """In the process group `group`, with the supervisor's `private` descriptors closed."""
        with self.log.open("ab") as log:
            self._log_start, self._started = log.tell(), monotonic()
            # Held back until the child has dropped the supervisor's handlers, which would swallow an early SIGTERM.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            if pid := os.fork():
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                self.pid = pid
                return
            try:
                os.setpgid(0, group)
                _leave_supervisor(log.fileno(), [*private, *([] if self.name == API else [listener])])
                if self.name == BROKER:
                    _become("seams.broker.embedded", str(self._home.broker_socket))
                if not FORKS:
                    if self.name == API:
                        os.set_inheritable(listener, True)
                    _become(__name__, self.name, str(listener))
                with suppress(OSError), open("/proc/self/comm", "w") as name:
                    name.write(f"seams-{self.name}")  # or every fork would look like the supervisor in `top`
                os._exit(serve(self.name, listener))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)

    def signal(self, number: int) -> None:
        if self.pid:
            os.kill(self.pid, number)

    def reap(self) -> bool:
        """Whether it has just been found dead."""
        pid, status = os.waitpid(self.pid, os.WNOHANG) if self.pid else (0, 0)
        if pid:
            steady = monotonic() - self._started > STEADY_SECONDS
            self._backoff = 0.1 if steady else min(max(0.1, self._backoff * 2), LONGEST_BACKOFF)
            self.pid, self._status, self.due = None, os.waitstatus_to_exitcode(status), monotonic() + self._backoff
        return bool(pid)

    def last_words(self) -> str:
        said = ""
        with suppress(OSError), self.log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - 20_000))
            said = log.read().decode(errors="replace").strip()
        if _REFUSED in said:
            return said.rpartition(_REFUSED)[2]
        how = f"was ended by signal {-self._status}" if self._status < 0 else f"exited with code {self._status}"
        last = f" Its last line: {said.splitlines()[-1]}" if said and self._status > 0 else ""
        return f"The {'worker ' * self.is_worker}{self.name} {how}; see {self.log}.{last}"


def trim_logs(home: Home) -> None:
    """Copy and truncate, since the roles keep their files open, for appending."""
    for log in home.logs.glob("*.log"):
        with suppress(OSError):
            if log.stat().st_size > MAX_LOG_BYTES:
                try:
                    with log.open("rb") as source, log.with_suffix(".log.1").open("wb") as older:
                        source.seek(-MAX_LOG_BYTES, os.SEEK_END)
                        shutil.copyfileobj(source, older)
                finally:
                    os.truncate(log, 0)


def _leave_supervisor(log: int, private: Iterable[int]) -> None:
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for descriptor in private:
        os.close(descriptor)


def _become(module: str, *arguments: str) -> NoReturn:
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, *arguments])


def serve(name: str, listener: int) -> int:
    """Be the role `name`, and return the exit code."""
    options = {"fd": listener} if name == API else {} if name == SCHEDULER else {"name": name}
    try:
        import_module(MODULES.get(name, MODULES["worker"])).serve(Settings.load(), **options)
    except SeamsError as error:
        print(f"{_REFUSED}{error}", file=sys.stderr, flush=True)
        return 1
    except SystemExit as stop:
        return int(bool(stop.code))
    return 0


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1], int(sys.argv[2])))
