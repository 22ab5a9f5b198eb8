"""Terminals on this host. The worker holds each pseudo-terminal, and the keeper the shell within."""

import asyncio
import codecs
import os
import re
import shlex
import termios
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from signal import Signals

from pydantic import Field

from seams import kernel
from seams.kernel import Context
from seams.records.durations import Duration
from seams.records.ids import SessionId, new_id
from seams.runtime.host import Host
from seams.sandbox.definition import Confinement, Sandbox
from seams.sandbox.launch import confine
from seams.shell.definition import ShellSpec
from seams.shell.env import ShellEnv
from seams.subprocess.definition import Process, ProcessSpec, Subprocess
from seams.terminal.definition import Screen, Terminal, TerminalError, Terminals

inject = (Host, Subprocess, ShellEnv, Sandbox)

UNREAD_BYTES = 1 << 20
MAX_LINE_BYTES = 4000
"""The kernel silently cuts a typed line at 4096."""
PAUSE_SECONDS = 0.3
SEND_SECONDS = 5
ROWS_AND_COLUMNS = (50, 200)
# Without line editing and history expansion, a tab or a `!` is typed as it stands.
_BASH = ("bash", "--norc", "--noprofile", "--noediting", "+H", "-i")
_ESCAPES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])|[\0-\x08\x0b\x0c\x0e-\x1f]"
)


class Config(kernel.Config):
    idle: Duration = timedelta(minutes=30)
    """A terminal that no call has used for this long is closed."""
    per_session: int = Field(default=8, ge=1)
    per_worker: int = Field(default=64, ge=1)


def plain(output: str) -> str:
    """What a person would read: no escapes, and of a line that was redrawn only its last state."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in _ESCAPES.sub("", output).split("\n"))


class Pty(Terminal):
    def __init__(self, master: int, process: Process, command: str, confinement: Confinement) -> None:
        self.id, self.command, self.confinement = new_id("term", 5), command, confinement
        self._master: int | None = master
        self._process = process
        self._loop = asyncio.get_running_loop()
        self._used_at = self._loop.time()
        self._unread = bytearray()
        self._dropped = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._changed = asyncio.Event()
        self.closed = asyncio.Event()
        os.set_blocking(master, False)
        self._listen()

    async def live(self, idle: timedelta, forget: Callable[[], object]) -> None:
        """Runs for as long as the terminal exists."""
        watching = asyncio.create_task(self._watch())
        try:
            while not self.closed.is_set() and (left := self._used_at + idle.total_seconds() - self._loop.time()) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.closed.wait(), min(left, idle.total_seconds()))
        finally:
            forget()
            await self.close()
            await watching

    async def send(self, text: str) -> None:
        data = text.encode(errors="replace")
        if any(len(line) > MAX_LINE_BYTES for line in data.splitlines()):
            raise TerminalError(f"A terminal takes lines of up to {MAX_LINE_BYTES} bytes. Put longer text in a file.")
        deadline = self._loop.time() + SEND_SECONDS
        while data:
            try:
                data = data[os.write(self._open_master(), data) :]
            except BlockingIOError:
                if self._loop.time() > deadline:
                    raise TerminalError(
                        f"The program is not reading. The last {len(data)} bytes were not sent."
                    ) from None
                await asyncio.sleep(0.01)

    async def read(self, wait: timedelta, expect: str | None = None) -> Screen:
        deadline = self._used_at = self._loop.time() + wait.total_seconds()
        while not self.outcome and (left := deadline - self._loop.time()) > 0:
            self._changed.clear()
            if expect and expect in plain(self._unread.decode(errors="replace")):
                break
            try:
                await asyncio.wait_for(
                    self._changed.wait(), min(left, PAUSE_SECONDS) if self._unread and not expect else left
                )
            except TimeoutError:
                break
            await asyncio.sleep(0.01 + len(self._unread) / UNREAD_BYTES / 2)  # A flood is searched less often.
        self._used_at = self._loop.time()
        screen = Screen(plain(self._decoder.decode(self._unread)), self._dropped, self.outcome)
        self._unread, self._dropped = bytearray(), 0
        return screen

    async def signal(self, signal: Signals) -> None:
        with suppress(ProcessLookupError):
            if (group := os.tcgetpgrp(self._open_master())) > 0:
                os.killpg(group, signal)

    async def close(self) -> None:
        self._hang_up()  # An interactive shell ignores TERM, but not a hangup.
        self.closed.set()
        await self._process.discard()

    async def _watch(self) -> None:
        outcome = await self._process.wait()
        while self._receive():
            pass
        self._hang_up()
        self.outcome = outcome
        self._changed.set()

    def _open_master(self) -> int:
        if self._master is None:
            raise TerminalError(f"The terminal {self.id} has ended. Read its last output, or open another.")
        self._used_at = self._loop.time()
        return self._master

    def _listen(self) -> None:
        if self._master is not None:
            self._loop.add_reader(self._master, self._receive)

    def _receive(self) -> bool:
        if self._master is None:
            return False
        try:
            data = os.read(self._master, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:  # Linux reports the end of a terminal's output as EIO.
            data = b""
        self._unread += data
        if not data or len(self._unread) > UNREAD_BYTES:
            self._loop.remove_reader(self._master)
        if len(self._unread) > UNREAD_BYTES:
            del self._unread[: UNREAD_BYTES // 2]
            self._dropped += UNREAD_BYTES // 2
            self._loop.call_later(0.1, self._listen)  # A flood that nobody reads must not occupy the worker.
            data = b""
        self._changed.set()
        return bool(data)

    def _hang_up(self) -> None:
        if self._master is not None:
            self._loop.remove_reader(self._master)
            os.close(self._master)
            self._master = None


class Ptys(Terminals):
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx, self._config = ctx, config
        self._sessions: dict[Pty, SessionId] = {}
        self._opening = asyncio.Lock()

    async def open(self, session: SessionId, spec: ShellSpec) -> Terminal:
        command = spec.command if isinstance(spec.command, str) else shlex.join(spec.command)
        async with self._opening:
            if len(self.of(session)) >= self._config.per_session:
                raise TerminalError(f"A session can have {self._config.per_session} terminals. Close one first.")
            if len(self._sessions) >= self._config.per_worker:
                raise TerminalError(f"This worker has its {self._config.per_worker} terminals open. Try again later.")
            terminal = await self._start(command, spec)
            self._sessions[terminal] = session
        self._ctx.spawn(terminal.live(self._config.idle, lambda: self._sessions.pop(terminal)))
        try:
            if (first := await terminal.read(timedelta(seconds=SEND_SECONDS), "$ ")).outcome:
                raise TerminalError(f"The terminal's shell did not start: {first.text.strip()}")
            await terminal.send(command and f"{command}\n")
        except BaseException:
            await terminal.close()
            raise
        return terminal

    def of(self, session: SessionId) -> list[Terminal]:
        return [
            terminal for terminal, owner in self._sessions.items() if owner == session and not terminal.closed.is_set()
        ]

    async def _start(self, command: str, spec: ShellSpec) -> Pty:
        confinement = Confinement(spec.sandbox, spec.workspace or spec.cwd, spec.network, hosts=spec.hosts)
        env = self._ctx[ShellEnv].local(spec) | {"TERM": "dumb", "PS1": "$ ", "HISTFILE": os.devnull}
        argv: tuple[str, ...] = _BASH
        if not confinement.unrestricted:
            wrapper, variables = confine(self._ctx[Sandbox], confinement, spec.cwd)
            argv, env = _packed(wrapper, env | variables)
        master, slave = os.openpty()
        try:
            termios.tcsetwinsize(master, ROWS_AND_COLUMNS)
            shell = ProcessSpec(argv, spec.cwd, env, terminal=os.ttyname(slave), user=self._ctx[Host].job_user)
            process = await self._ctx[Subprocess].start(shell)
        except BaseException:
            os.close(master)
            raise
        finally:
            os.close(slave)
        return Pty(master, process, command, confinement)


def _packed(wrapper: list[str], env: dict[str, str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The variables cross the sandbox's own program packed into one, so that none (`LD_PRELOAD`) acts on that."""
    unpack = f'eval "export -- $SEAMS_PACKED" 2>/dev/null; unset SEAMS_PACKED; exec "$BASH" {shlex.join(_BASH[1:])}'
    packed = shlex.join(f"{name}={value}" for name, value in env.items())
    return (*wrapper, "bash", "--norc", "-c", unpack), {
        "SEAMS_PACKED": packed,
        "PATH": os.environ.get("PATH", os.defpath),
    }


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Terminals, Ptys(ctx, config))
