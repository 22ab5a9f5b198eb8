"""The process behind `seams up`: it starts the roles, restarts one that dies, and takes them all with it."""

import fcntl
import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from importlib import import_module
from time import monotonic

from seams.client import local
from seams.client.connection import Connection, Silent
from seams.client.transport import BlockingTransport, finish
from seams.errors import Conflict, SeamsError
from seams.runtime.home import Home
from seams.runtime.settings import Settings

from . import roles
from .control import STOP_SECONDS, control_socket
from .main import COLLECT_AFTER
from .roles import Role

READY_SECONDS = 60
UNREACHABLE_SECONDS = 10
"""How long the API may report its ledger or broker as unreachable before a start is given up."""

# It leads the roles' process group, and ends the group when its stdin, which only the supervisor holds, closes.
_GUARD = f"trap '' TERM; read _; kill -TERM 0; sleep {STOP_SECONDS}; kill -KILL 0"


class Stopped(Exception):
    """A signal asked the supervisor to stop."""


class Supervisor:
    def __init__(self, home: Home, workers: int) -> None:
        self._home = home.create()
        self._workers = ["local", *(f"local-{number}" for number in range(2, workers + 1))][:workers]
        self._roles: list[Role] = []
        self._private: set[int] = set()
        self._stopping = False
        self._guard: subprocess.Popen[bytes] | None = None

    def run(self, port: int, on_ready: Callable[[str], None]) -> None:
        """Serve until a signal. Raises SeamsError, with nothing left running, if the service cannot start."""
        with ExitStack() as stack, suppress(Stopped):
            self._claim_home(stack)
            self._open_sockets(stack, port)
            stack.callback(self._stop_all)
            self._start(self._chosen())
            local.LocalService(os.getpid(), self._url).announce(self._home)
            on_ready(self._url)
            while True:
                self._tend()

    def _claim_home(self, stack: ExitStack) -> None:
        lock = stack.enter_context(local.lock_path(self._home).open("a"))
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            raise Conflict(f"A service is already running in {self._home.path}. `seams down` stops it.") from None
        local.withdraw(self._home)
        # The roles inherit this one, so it is free only when those of a supervisor that was killed have gone.
        fcntl.flock(stack.enter_context((self._home.path / "roles.lock").open("a")), fcntl.LOCK_EX)
        self._home.logs.mkdir(mode=0o700, exist_ok=True)
        self._home.token()

    def _open_sockets(self, stack: ExitStack, port: int) -> None:
        """The supervisor holds the port, so requests wait, and are not refused, while the API restarts."""
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=2048)
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self._listener = stack.enter_context(listener)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"

        (path := control_socket(self._home)).unlink(missing_ok=True)
        self._control = stack.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
        stack.callback(path.unlink, missing_ok=True)

        self._alarm, bell = map(stack.enter_context, socket.socketpair())
        bell.setblocking(False)
        signal.set_wakeup_fd(bell.fileno(), warn_on_full_buffer=False)
        stack.callback(signal.set_wakeup_fd, -1)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])):
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        self._private |= {self._control.fileno(), self._alarm.fileno(), bell.fileno()}

    def _chosen(self) -> list[Role]:
        broker = [] if Settings.load(self._home).broker_url else [roles.BROKER]
        return [Role(name, self._home) for name in (*broker, roles.API, roles.SCHEDULER, *self._workers)]

    def _launch(self, role: Role) -> None:
        if self._guard is None or self._guard.poll() is not None:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                stdin=subprocess.PIPE,
                cwd="/",
                env={"PATH": os.defpath},
                process_group=0,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            assert self._guard.stdin
            self._lifeline = self._guard.stdin
        if roles.FORKS and role.name != roles.BROKER:
            for module in roles.MODULES.values():
                import_module(module)
            gc.freeze()  # a collection in the child would otherwise touch, and so copy, every shared page
        role.start(self._guard.pid, self._listener.fileno(), {*self._private, self._lifeline.fileno()})

    def _start(self, fresh: Sequence[Role]) -> None:
        """Returns once the whole service is ready."""
        self._roles += fresh
        for role in fresh:
            self._launch(role)
        api = Connection(BlockingTransport, self._url, patience=0, answer_seconds=0.25)
        deadline, unreachable_since = monotonic() + READY_SECONDS, None
        try:
            while lack := self._lack(api):
                for role in fresh:
                    if role.reap():
                        raise SeamsError(role.last_words())
                unreachable_since = (unreachable_since or monotonic()) if isinstance(lack, SeamsError) else None
                if monotonic() > (unreachable_since + UNREACHABLE_SECONDS if unreachable_since else deadline):
                    raise SeamsError(f"{lack} The logs are in {self._home.logs}.")
                self._pause(0.05)
        finally:
            finish(api.close())

    def _lack(self, api: Connection) -> str | SeamsError | None:
        """What the service is not ready for: a part that is still starting, or an error for one that is unreachable."""
        try:
            status, workers = finish(api.call("GET", "/status")), finish(api.call("GET", "/workers?limit=500"))
        except Silent:
            return f"The API did not start within {READY_SECONDS}s."
        except SeamsError as error:
            return error
        if not status["broker_reachable"]:
            return SeamsError(f"Cannot reach the broker at {status['broker']}. Start it, or change SEAMS_BROKER_URL.")
        alive = {(worker["name"], worker["pid"]) for worker in workers["items"]}
        if late := [role.name for role in self._roles if role.is_worker and (role.name, role.pid) not in alive]:
            return f"The worker {late[0]} did not start within {READY_SECONDS}s."
        return None if status["schedulers"] else f"The scheduler did not start within {READY_SECONDS}s."

    def _pause(self, seconds: float, *also: socket.socket) -> list[socket.socket]:
        ready = [] if self._stopping else select.select([self._alarm, *also], [], [], max(0, seconds))[0]
        if self._alarm in ready:
            self._alarm.recv(4096)
        if self._stopping:
            raise Stopped
        return ready

    def _tend(self) -> None:
        for role in self._roles:
            if role.reap():
                _log(f"Restarting {role.name}. {role.last_words()}")
            if role.pid is None and role.due <= monotonic():
                try:
                    self._launch(role)
                except OSError as error:
                    role.due = monotonic() + roles.LONGEST_BACKOFF
                    _log(f"Cannot start {role.name}: {error}")
        roles.trim_logs(self._home)
        wake = min([5, *(role.due - monotonic() for role in self._roles if role.pid is None)])
        if self._control in self._pause(wake, self._control):
            with self._control.accept()[0] as caller, suppress(OSError, ValueError):
                caller.settimeout(5)
                self._private.add(caller.fileno())
                try:
                    with caller.makefile() as lines:
                        request = json.loads(lines.readline())
                    caller.sendall(json.dumps({"error": self._restart(**request)}).encode() + b"\n")
                finally:
                    self._private.remove(caller.fileno())

    def _restart(self, everything: bool, changed: list[str]) -> str | None:
        """For new settings in `.env`, which what this process inherited from its first caller must no longer hide."""
        inherited = {name: os.environ.pop(name) for name in changed if name in os.environ}
        try:
            fresh = [role for role in self._chosen() if everything or role.is_worker]
            self._stop([role for role in self._roles if everything or role.is_worker])
            self._start(fresh)
        except SeamsError as error:
            os.environ.update(inherited)
            return str(error)
        return None

    def _stop(self, leaving: Sequence[Role]) -> None:
        """The broker goes last, so that the others can take their leave."""
        for wave in ([each for each in leaving if (each.name == roles.BROKER) is last] for last in (False, True)):
            deadline = monotonic() + STOP_SECONDS
            for role in wave:
                role.signal(signal.SIGTERM)
            while wave := [role for role in wave if role.pid and not role.reap()]:
                if select.select([self._alarm], [], [], 0.1)[0]:
                    self._alarm.recv(4096)
                for role in wave if monotonic() > deadline else ():
                    role.signal(signal.SIGKILL)
        self._roles = [role for role in self._roles if role not in leaving]

    def _stop_all(self) -> None:
        local.withdraw(self._home)
        self._stop(self._roles)
        if self._guard:
            self._guard.kill()
            self._guard.communicate()


def _log(text: str) -> None:
    with suppress(OSError):
        print(f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} {text}", file=sys.stderr, flush=True)


def main(workers: int, port: int) -> None:
    """As a daemon. Its starter reads stdout until it closes: nothing if the service is ready, and otherwise why not."""
    if os.fork():
        os._exit(0)
    gc.set_threshold(COLLECT_AFTER)
    home = Home.find()

    def release_starter(url: str) -> None:
        with (home.logs / "supervisor.log").open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        _log(f"Ready at {url}.")

    try:
        Supervisor(home, workers).run(port, release_starter)
    except Exception as error:
        sys.exit(f"The local service cannot start. {error if isinstance(error, SeamsError) else repr(error)}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
