"""One process, from its start to its recorded outcome.

An outcome is published only when nothing of the process is left, so that its folder can be removed or a retry started.
"""

import fcntl
import os
import resource
import signal
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from math import inf
from selectors import EVENT_READ, EVENT_WRITE, BaseSelector
from time import monotonic

from seams.keeper import cgroup, family, spool
from seams.keeper.masking import Masker
from seams.keeper.meter import Meter
from seams.keeper.protocol import STREAMS, Message
from seams.keeper.reports import Reports

TERM_SECONDS = 3.0
LINGER_SECONDS = 0.5
"""How long what a command left behind may go on writing, as a `tee` must, and again how long it has after TERM."""
RELAY_SECONDS = 10.0
"""How long a relay has to end its command before it is killed itself."""
UNKILLABLE_SECONDS = 5.0
"""A process of another user, or one stuck in the kernel, is given up on after this."""
RECHECK_SECONDS = 0.05
PIPE_BYTES = 1 << 20


class Command:
    def __init__(self, folder: str, key: str, selector: BaseSelector, changed: Callable[["Command"], None]) -> None:
        self.key = key
        self.path = os.path.join(folder, key)
        self.lifetime = "detached"
        self.anonymous = False
        self.masked = False
        """Whether secrets are masked before they reach its spool. Their values are only ever in memory."""
        self.pid: int | None = None
        self.outcome: Message | None = None
        self.confirmed_at = monotonic()
        self.grace = self.deadline = inf
        self.review_at = inf
        """When `review` is next due."""
        self.meter = Meter()
        self._selector, self._changed = selector, changed
        self._mark = family.new_mark()
        self._outputs = [spool.Output(f"{self.path}.{stream}") for stream in STREAMS]
        self._pipes: dict[int, spool.Output] = {}
        self._stdin: int | None = None
        self._unsent = memoryview(b"")
        self._reports: Reports | None = None
        self._denials: list[str] = []
        self._status: Message | None = None
        self._cause: str | None = None
        self._term_at = self._kill_at = inf

    @property
    def stopping(self) -> bool:
        """Whether its end is already under way, so that no deadline applies any more."""
        return self._cause is not None or self._status is not None

    def state(self) -> Message:
        state: Message = {"key": self.key, "sizes": [each.size for each in self._outputs], "outcome": self.outcome}
        state["began"] = self._reports is None or self._reports.began
        state["masked"] = self.masked
        if any(each.unwritten for each in self._outputs):
            state["unwritten"] = [b2a_base64(each.unwritten).decode() for each in self._outputs]
        return state

    def start(self, request: Message, limits: Message) -> None:
        self.lifetime, self.anonymous = request["lifetime"], request["anonymous"]
        self.grace, self.deadline = limits["grace"], monotonic() + (request["timeout"] or inf)
        self.masked = request.get("masks") is not None
        self._outputs = [
            spool.Output(each.path, limits["cap"], limits["floor"], Masker(()) if self.masked else None)
            for each in self._outputs
        ]
        self.mask(request.get("masks") or ())
        self._reports = Reports(request["relay"]) if request["relay"] else None
        self._denials = request["denials"]
        self._unsent = memoryview(a2b_base64(request["stdin"]))
        if memory := request.get("memory"):
            self.meter = Meter(memory, limits.get("cgroup") and f"{limits['cgroup']}/seams-{self._mark:x}")
        theirs: list[int] = []
        try:
            self.record()  # Before the spawn: a key without a record has certainly never begun.
            if memory and self.meter.cgroup:
                cgroup.create(self.meter.cgroup, memory)
            files, terminal = self._connect(request["terminal"], theirs), bool(request["terminal"])
            program = request["argv"], request["cwd"], request["env"]
            bounds = limits["open_files"], request.get("user"), self.meter.cgroup
            self.pid = family.spawn(*program, files, self._mark, terminal, *bounds)
        except BaseException:
            self._disconnect()
            spool.remove(self.path)
            raise
        finally:
            for end in theirs:
                os.close(end)

    def mask(self, values: Collection[str]) -> None:
        """From here on, these too. They are in base64."""
        for output in self._outputs:
            if output.masker:
                output.masker.add(map(a2b_base64, values))

    def recover(self, record: Message) -> None:
        """Take over from an earlier keeper. If that recorded no outcome, kill what is left and call it lost."""
        self._mark, self.outcome = record.get("mark", self._mark), record.get("outcome")
        self.lifetime, self.anonymous = record.get("lifetime", self.lifetime), record.get("anonymous", False)
        self.masked, self.meter.cgroup = record.get("masked", False), record.get("cgroup")
        for output in self._outputs:
            with suppress(FileNotFoundError):
                output.size = os.stat(output.path).st_size
        if self.outcome is None:
            self._status = {"lost": True}
            # A relay saw its stdin close, and is clearing up the far side.
            self.review_at, self._kill_at = 0, monotonic() + (RELAY_SECONDS if record.get("relay") else 0)

    def record(self) -> None:
        fields = {"mark": self._mark, "lifetime": self.lifetime, "anonymous": self.anonymous, "outcome": self.outcome}
        fields |= {"cgroup": self.meter.cgroup} if self.meter.cgroup else {}
        spool.write_record(self.path, {**fields, "relay": self._reports is not None, "masked": self.masked})

    def stop(self, cause: str) -> bool:
        """Begin to end it. `cause` is the field of the outcome that will say so. False if it had exited."""
        if self._status is not None or self.outcome is not None:
            return False
        if self._cause is None:
            self._cause = cause
            self._close_stdin()
            if not self._reports:
                family.send(family.members(self._mark, self.pid), signal.SIGTERM, signal.SIGCONT)
            self._kill_at = self.review_at = monotonic() + (RELAY_SECONDS if self._reports else TERM_SECONDS)
        return True

    def measure(self, census: family.Census) -> None:
        if self.meter.look(members := census.members(self._mark, self.pid)):
            family.send(members, signal.SIGKILL)  # at once: in the seconds after a TERM, it could take all there is
            self._cause, self._kill_at, self.review_at = "out_of_memory", monotonic(), 0

    def exited(self, status: int, usage: resource.struct_rusage) -> None:
        self.meter.add(usage)
        code = os.waitstatus_to_exitcode(status)
        self._status = {"exit_code": code} if code >= 0 else {"signal": -code}
        self._close_stdin()
        self._term_at = monotonic() + LINGER_SECONDS
        self.review_at = self._term_at if self._pipes and not self._cause else 0

    def review(self, leaders: Collection[int]) -> None:
        """Finish if nothing of it is left, and otherwise press on with ending it."""
        now = monotonic()
        clean = self.pid and self._status and not family.may_have_orphans(leaders)
        left = set() if clean else family.members(self._mark, self.pid)
        if (self._status and not left) or now > self._kill_at + UNKILLABLE_SECONDS:
            self._finish()
            return
        if self._kill_at == inf and now >= self._term_at:
            family.send(left, signal.SIGTERM, signal.SIGCONT)
            self._kill_at = now + LINGER_SECONDS
        elif now >= self._kill_at:
            family.send(left, signal.SIGKILL)
        self.review_at = now + RECHECK_SECONDS

    def _connect(self, terminal: str | None, theirs: list[int]) -> list[int]:
        """Its stdin, stdout and stderr. `theirs` collects what is to be closed once it has started, or failed to."""
        if terminal:
            theirs.append(os.open(terminal, os.O_RDWR | os.O_NOCTTY))
            return theirs * 3
        if self._unsent or self._reports:
            end, self._stdin = os.pipe()
            theirs.append(end)
            os.set_blocking(self._stdin, False)
            self._selector.register(self._stdin, EVENT_WRITE, self._feed)
        else:
            theirs.append(os.open(os.devnull, os.O_RDONLY))
        for output in self._outputs:
            ours, end = os.pipe()
            theirs.append(end)
            os.set_blocking(ours, False)
            self._pipes[ours] = output
            self._selector.register(ours, EVENT_READ, partial(self._pump, ours))
        return theirs

    def _feed(self, _: int) -> None:
        if self._stdin is None:
            return
        try:
            self._unsent = self._unsent[os.write(self._stdin, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._close_stdin()
            return
        if not self._unsent:
            self._selector.unregister(self._stdin)
            if not self._reports:
                self._close_stdin()

    def _pump(self, pipe: int, _: int = 0) -> None:
        try:
            data = os.read(pipe, PIPE_BYTES)
        except BlockingIOError:
            return
        if not data:
            self._close_pipe(pipe)
            if self._status and not self._pipes:
                self.review_at = 0
            return
        if len(data) == 1 << 16 and family.LINUX:  # The pipe was full, and a larger one takes fewer turns to empty.
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        output = self._pipes[pipe]
        output.write(self._reports.strip(data) if self._reports and output is self._outputs[1] else data)
        self._changed(self)

    def _close_pipe(self, pipe: int) -> None:
        del self._pipes[pipe]
        self._selector.unregister(pipe)
        os.close(pipe)

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            with suppress(KeyError):
                self._selector.unregister(self._stdin)
            os.close(self._stdin)
            self._stdin, self._unsent = None, memoryview(b"")

    def _disconnect(self) -> None:
        self._close_stdin()
        for pipe in list(self._pipes):
            self._close_pipe(pipe)
        if self.meter.cgroup:
            cgroup.remove(self.meter.cgroup)

    def _finish(self) -> None:
        for pipe in list(self._pipes):
            self._pump(pipe)
        if self.meter.killed():
            self._cause = self._cause or "out_of_memory"
        self._disconnect()
        outcome = (self._status or {"lost": True}) | self.meter.reading()
        if self._reports:
            self._outputs[1].write(self._reports.rest())
            if self._reports.began:
                outcome = self._reports.status or {"lost": True}
        for output in self._outputs:
            output.close()
        if self._cause:
            outcome[self._cause] = True
        if any(each.left_out for each in self._outputs):
            outcome["cut"] = True
        if self._denials and outcome.get("exit_code"):
            said = b"\n".join(each.end() for each in self._outputs).decode(errors="replace").lower()
            outcome["denied"] = any(denial.lower() in said for denial in self._denials)
        self.outcome = outcome
        with suppress(OSError):  # A worker that is connected still learns the outcome.
            self.record()
        self._changed(self)
