"""The keeper's loop: one thread that sleeps until a client, a pipe, a child or a deadline needs it."""

import os
import signal
import socket
from contextlib import suppress
from functools import partial
from math import inf
from selectors import EVENT_READ, EVENT_WRITE, DefaultSelector
from time import monotonic

from seams.keeper import family, spool
from seams.keeper.command import Command
from seams.keeper.connection import Connection
from seams.keeper.meter import LONGEST_PAUSE, SHORTEST_PAUSE
from seams.keeper.protocol import SPOOL, VERSION, Message

LONGEST_SLEEP = 3600
_STARTS = ("start", "start-as")


def _without_withdrawn(requests: list[Message]) -> list[Message]:
    """A start whose discard came with it has been given up by the client, which has said that it did not run."""
    discarded = {each.get("key"): at for at, each in enumerate(requests) if each.get("op") == "discard"}
    return [
        {**each, "op": "withdrawn"} if each.get("op") in _STARTS and at < discarded.get(each.get("key"), 0) else each
        for at, each in enumerate(requests)
    ]


class Keeper:
    def __init__(self, folder: str, listener: socket.socket, rebooted: bool, open_files: int) -> None:
        """`open_files` is the limit for the commands of a client that names none."""
        self.spool = os.path.join(folder, SPOOL)
        self.rebooted, self.open_files = rebooted, open_files
        self.selector = DefaultSelector()
        self.connections: set[Connection] = set()
        self.dropped: list[Connection] = []
        self.commands: dict[str, Command] = {}
        self.running: dict[Command, Connection | None] = {}
        """With the client that started each."""
        self.leaders: dict[int, Command] = {}
        self.abandoned: set[Command] = set()
        """To be deleted as soon as they have ended."""
        self._measure_at = inf
        self.selector.register(listener, EVENT_READ, lambda _: self._accept(listener))
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(woken, EVENT_READ, lambda _: self._reap(woken))
        for key, record in spool.read_records(self.spool).items():
            command = self.commands[key] = Command(self.spool, key, self.selector, self._changed)
            command.recover(record)
            if command.outcome is None:
                self.running[command] = None

    def welcome(self, peer: socket.socket) -> None:
        self.connections.add(connection := Connection(peer))
        self.selector.register(peer, EVENT_READ, partial(self._serve, connection))

    def run(self) -> None:
        """Returns when no client is connected and nothing runs."""
        while True:
            wake_at = min([self._measure(), *map(self._attend, list(self.running))])
            for connection in self.connections:
                self._flush(connection)
            if not self.connections and not self.running:
                break
            # The last client's socket stays open until the keeper exits, so that it can wait for that.
            while self.dropped:
                self.dropped.pop().socket.close()
            for key, events in self.selector.select(min(wake_at - monotonic(), LONGEST_SLEEP)):
                key.data(events)
        for command in list(self.commands.values()):
            self._abandon_if_unreachable(command)

    def _measure(self) -> float:
        """Look at what the commands use, all in one pass and for at most a twentieth of the time. Says when next."""
        if (began := monotonic()) >= self._measure_at:
            measured = [command for command in self.running if not command.stopping]
            if any(command.meter.due <= began for command in measured):
                try:
                    census = family.Census()
                    for command in measured:
                        command.measure(census)
                except OSError:  # no file or process is to be had for it, which must not cost every job its keeper
                    self._measure_at = monotonic() + SHORTEST_PAUSE
                    return self._measure_at
            self._measure_at = min([command.meter.due for command in measured], default=inf)
            # A look also takes long on a machine that is short of memory, which is when the next one matters.
            now = monotonic()
            self._measure_at = max(self._measure_at, now + min(19 * (now - began), LONGEST_PAUSE))
        return self._measure_at

    def _attend(self, command: Command) -> float:
        """Do what is due for a running command, and say when it next needs attention."""
        if not command.stopping:
            due, cause = min((command.deadline, "timed_out"), (self._lapses_at(command), "unconfirmed"))
            if monotonic() < due:
                return due
            command.stop(cause)
        if monotonic() >= command.review_at:
            command.review(self.leaders)
        if command.outcome is None:
            return command.review_at
        del self.running[command]
        if command in self.abandoned:
            self._delete(command)
        return inf

    def _lapses_at(self, command: Command) -> float:
        if command.lifetime == "confirmed":
            return command.confirmed_at + command.grace
        if command.lifetime == "detached":
            return inf
        if (owner := self.running[command]) not in self.connections or owner is None:
            return 0
        return max(owner.confirmed_at, command.confirmed_at) + float(owner.limits["lease"])

    def _reap(self, woken: int) -> None:
        os.read(woken, 4096)
        with suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                if command := self.leaders.pop(child[0], None):
                    command.exited(*child[1:])

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            self.welcome(listener.accept()[0])

    def _changed(self, command: Command) -> None:
        for connection in self.connections:
            if command in connection.watched:
                connection.changed.add(command)

    def _flush(self, connection: Connection) -> None:
        blocked = connection.blocked
        connection.flush()
        if connection.blocked != blocked:
            events = EVENT_READ | (EVENT_WRITE if connection.blocked else 0)
            self.selector.modify(connection.socket, events, partial(self._serve, connection))

    def _serve(self, connection: Connection, _: int) -> None:
        requests = connection.receive()
        if requests is None:
            self.selector.unregister(connection.socket)
            self.connections.remove(connection)
            self.dropped.append(connection)
            for command in list(connection.watched):
                self._abandon_if_unreachable(command)
        for request in _without_withdrawn(requests or []):
            try:
                reply = self._answer(connection, request)
            except OSError as error:
                reply = {"error": f"{error.filename}: {error.strerror}" if error.filename else error.strerror}
            except Exception as error:  # One bad request must not cost every job its keeper.
                reply = {"error": str(error)}
            if "id" in request:
                connection.send({"id": request["id"], **reply})

    def _answer(self, connection: Connection, request: Message) -> Message:
        command = self.commands.get(request.get("key", ""))
        match request["op"]:
            case "hello":
                connection.limits = {"open_files": self.open_files, **request}
                return {"version": VERSION, "pid": os.getpid(), "masks": True}
            case "start" | "start-as" if not command and monotonic() > request.get("start_by", inf):
                return {"error": "it was asked for too long ago", "late": True}
            case "start" | "start-as":
                return self._watch(connection, command or self._start(connection, request))
            case "withdrawn":
                return {"error": "it was discarded before it began"}
            case "attach" if command:
                return self._watch(connection, command)
            case "attach":
                # Records are not synced one by one, so a host that went down may have lost this one.
                return {"lost": self.rebooted}
            case "kill":
                return {"killed": bool(command and command.stop("cancelled"))}
            case "release":
                if command and command.lifetime == "foreground":
                    command.lifetime = "detached"
                    command.record()
            case "discard":
                if command:
                    command.stop("cancelled")
                    self._delete(command)
            case "handles":
                return {"keys": [key for key, each in self.commands.items() if each not in self.abandoned]}
            case "confirm":
                connection.confirmed_at = monotonic()
                for key in self.commands.keys() & request["keys"]:
                    self.commands[key].confirmed_at = connection.confirmed_at
            case "mask":
                for each in self.running:
                    each.mask(request["values"])
            case unknown:
                return {"error": f"this keeper does not know the request {unknown!r}"}
        return {}

    def _start(self, connection: Connection, request: Message) -> Command:
        command = Command(self.spool, request["key"], self.selector, self._changed)
        command.start(request, connection.limits)
        assert command.pid
        self.commands[command.key] = self.leaders[command.pid] = command
        self.running[command] = connection
        self._measure_at = min(self._measure_at, command.meter.due)
        return command

    def _watch(self, connection: Connection, command: Command) -> Message:
        connection.watched.add(command)
        return {"state": command.state()}

    def _abandon_if_unreachable(self, command: Command) -> None:
        if command.anonymous and command.lifetime == "foreground":
            self._delete(command)

    def _delete(self, command: Command) -> None:
        if command in self.running:
            self.abandoned.add(command)
        elif self.commands.get(command.key) is command:
            spool.remove(command.path)
            del self.commands[command.key]
            self.abandoned.discard(command)
            for connection in self.connections:
                connection.watched.discard(command)
