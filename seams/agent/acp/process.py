"""An outside agent's process, as the keeper runs it, and the client's side of the protocol with it."""

import asyncio
import os
import re
import shutil
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

from acp import PROTOCOL_VERSION, Client, RequestError, schema
from acp.client import ClientSideConnection
from pydantic import ValidationError

from seams.agent.acp.config import Config
from seams.agent.acp.transport import MAX_MESSAGE, Transport
from seams.errors import SeamsError, explain
from seams.keeper.masking import Masker
from seams.kernel import Context
from seams.records.durations import format_duration
from seams.records.hosts import REFUSED
from seams.records.options import SandboxMode
from seams.runtime.host import Host
from seams.runtime.pipes import Pipes
from seams.secrets.definition import Secrets
from seams.shell.definition import Outcome, Process, Shell, ShellError, ShellNeeds, ShellSpec, World
from seams.workspace.folders import Folder

T = TypeVar("T")

STDERR_KEPT = 2000
EXIT_WITHIN = 2.0
MAX_UNHANDLED = 256
MAX_UNHANDLED_BYTES = 8 << 20
LOGIN_REQUIRED = RequestError.auth_required().code

_REFUSAL = re.compile(rf"seams: (\S{{1,300}} {REFUSED}.{{0,500}})".encode())
_REDIRECTED = ("bash", "--norc", "-c", 'exec <"$1" >"$2"; shift 2; exec -- "$@"', "bash")


def is_offline(place: ShellNeeds | ShellSpec) -> bool:
    online = place.sandbox is SandboxMode.FULL_ACCESS if place.network is None else place.network
    return not online and not place.hosts


def _link_within(folder: Path, path: Path) -> Path | None:
    """A symlink in the folder that is followed on the way to `path`, which must exist."""
    for step in (*reversed(path.absolute().parents), path):
        if (link := Path(os.path.realpath(step.parent), step.name)).is_symlink():
            if link.is_relative_to(os.path.realpath(folder)):
                return link
            if further := _link_within(folder, link.parent / link.readlink()):
                return further
    return None


class AgentError(SeamsError):
    """Its message is what the agent did, and lacks the subject."""


class Misconfigured(AgentError):
    """Its row is at fault, and not its state."""


class Declined(AgentError):
    """It answered a request with an error, and can take another."""


@dataclass(frozen=True)
class PermissionRequest:
    call: schema.ToolCallUpdate
    options: list[schema.PermissionOption]
    choice: asyncio.Future[str | None]
    """The id of an option. It is cancelled if the agent takes the request back."""

    def option(self, kind: str) -> str | None:
        return next((each.option_id for each in self.options if each.kind == kind), None)

    def answer(self, kind: str) -> None:
        """Without an option of that kind, the agent is told that the request was cancelled."""
        if not self.choice.done():
            self.choice.set_result(self.option(kind))


class Inbound:
    """The client that the SDK calls. It offers neither files nor terminals, so all that the agent does is confined."""

    def __init__(self) -> None:
        self._items, self._bytes = deque[object](), 0
        self.session_id: str | None = None
        """Set from the first prompt on. What comes before is the replay of `session/load`, which the log has."""
        self.arrived, self.room = asyncio.Event(), asyncio.Event()
        self.room.set()

    def take(self) -> list[object]:
        """Updates and requests for permission, in the order in which they came."""
        items, self._items, self._bytes = list(self._items), deque(), 0
        self.arrived.clear()
        self.room.set()
        return items

    def weigh(self, size: int) -> None:
        """A message of that many bytes has been read."""
        self._bytes += size if self.session_id else 0
        if self._bytes >= MAX_UNHANDLED_BYTES:
            self.room.clear()
            self.arrived.set()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if session_id == self.session_id:
            self._add(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        request = PermissionRequest(tool_call, options, asyncio.get_running_loop().create_future())
        if self.session_id:
            self._add(request)
            if (choice := await request.choice) is not None:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=choice)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def _add(self, item: object) -> None:
        self._items.append(item)
        self.arrived.set()
        if len(self._items) >= MAX_UNHANDLED:
            self.room.clear()


class AgentProcess:
    _connection: ClientSideConnection
    _transport: Transport

    def __init__(self, ctx: Context, config: Config, pipes: Path, home: Path) -> None:
        """`pipes` is a folder that it makes and removes."""
        self._ctx, self._config, self._folder, self._home = ctx, config, pipes, home
        self._running: tuple[Process, Pipes, asyncio.Task[Outcome]] | None = None
        self._stderr, self._session_id = b"", ""
        self.secrets = secrets.masked() if (secrets := ctx.get(Secrets)) else []
        self.inbound = Inbound()
        self.name = Path(config.command).name
        self.loads_sessions = self.takes_images = False

    async def start(self, shell: Shell, place: ShellSpec) -> None:
        """`place` gives its folder, its confinement and the run's own variables."""
        if shell.facts.world is not World.HOST:
            raise AgentError(f"must run on the worker's own host, and its shell is {shell.facts.name}.")
        config, stdin, stdout = self._config, self._folder / "stdin", self._folder / "stdout"
        if absent := [each for each in config.mounts if not os.path.exists(each)]:
            raise AgentError(f"could not be started: the row's `mounts` name {absent[0]}, which is not on this worker.")
        for link in filter(None, (_link_within(place.workspace or place.cwd, each) for each in config.mounts)):
            raise AgentError(
                f"was not started: the row's `mounts` lead through the link {link}, which the agent can change. "
                "Name the place that it stands for."
            )
        if (
            is_offline(place)
            and shell.enforces_hosts
            and not shell.declines(ShellNeeds(sandbox=place.sandbox, hosts=()))
        ):
            place = replace(place, hosts=())  # agents retry a dead network for minutes, and report a refusal at once
        spec = replace(
            place,
            command=(*_REDIRECTED, str(stdin), str(stdout), config.command, *config.args),
            env={**config.env, **place.env, "HOME": str(self._home)},
            secrets=tuple(config.secrets),
            mounts={**dict.fromkeys(config.mounts, False), **place.mounts, self._folder: False, self._home: True},
            masked=True,
        )
        for path, text in config.files.items():
            with Folder(self._home, synced=False).writing(path, 0o600) as write:
                write(text.encode())
        self._folder.mkdir(mode=0o700)
        pipes = Pipes(stdout, stdin, MAX_MESSAGE)
        try:
            if user := self._ctx[Host].job_user:
                user.take(self._folder)
                user.take(self._home)
            process = await shell.start(spec)
        except BaseException as error:
            pipes.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            if isinstance(error, ShellError):
                raise AgentError(f"could not be started. {error}") from None
            raise
        self._running = process, pipes, asyncio.create_task(self._watch(process, pipes))
        self._transport = Transport(pipes, self._masked, self.inbound)
        self._connection = ClientSideConnection(cast(Client, self.inbound), self._transport)
        us = schema.Implementation(name="seams", version=version("seams-fleet"))
        hello = await self._opening("initialize", self._connection.initialize(PROTOCOL_VERSION, client_info=us))
        shutil.rmtree(self._folder, ignore_errors=True)  # both ends are open, and no command is to open them again
        if hello.protocol_version != PROTOCOL_VERSION:
            raise AgentError(f"speaks version {hello.protocol_version} of the protocol, and not {PROTOCOL_VERSION}.")
        if hello.agent_info:
            self.name = f"{hello.agent_info.name} {hello.agent_info.version}"[:200]
        if offers := hello.agent_capabilities:
            self.loads_sessions = bool(offers.load_session)
            self.takes_images = bool(offers.prompt_capabilities and offers.prompt_capabilities.image)

    async def open_session(self, cwd: Path) -> str:
        opened = await self._opening("session/new", self._connection.new_session(str(cwd.resolve())))
        await self._enter(opened.session_id, opened.modes)
        return opened.session_id

    async def load_session(self, cwd: Path, id: str) -> None:
        loaded = await self._opening("session/load", self._connection.load_session(str(cwd.resolve()), id))
        await self._enter(id, loaded.modes)

    async def _enter(self, id: str, modes: schema.SessionModeState | None) -> None:
        self._session_id = id
        if mode := self._config.mode:
            if modes and mode not in (offered := [each.id for each in modes.available_modes]):
                raise Misconfigured(f"has no mode {mode!r}. Its modes are: {', '.join(offered):.500}.")
            await self._opening("session/set_mode", self._connection.set_session_mode(id, mode))

    async def prompt(self, blocks: list[Any]) -> tuple[str, Any]:
        """Why it stopped, and the `usage` that many agents add to that."""
        self.inbound.session_id = self._session_id
        response = await self._request("session/prompt", self._connection.prompt(self._session_id, blocks))
        return response.stop_reason, self._transport.result.get("usage")

    async def cancel(self) -> None:
        with suppress(ConnectionError):
            await self._connection.cancel(self._session_id)

    async def stop(self, within: float = EXIT_WITHIN) -> None:
        """The end of its stdin tells it to write what it has and to exit. After that long it is killed."""
        if not self._running:
            return
        process, pipes, watching = self._running
        pipes.end_sending()
        await asyncio.wait([watching], timeout=within)
        await process.kill()
        await asyncio.wait([watching], timeout=EXIT_WITHIN)
        self._running = None
        watching.cancel()
        pipes.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        await self._connection.close()
        await process.discard()

    def stderr(self) -> str:
        """Its end, to follow the message of a failure."""
        text = self._masked(self._stderr.decode(errors="replace")).replace("\0", "").strip()[-STDERR_KEPT:]
        return f" The end of its stderr:\n{text}" if text else " It wrote nothing to stderr."

    def refusal(self) -> str | None:
        """The latest of its proxy's."""
        found = _REFUSAL.findall(self._stderr)
        return self._masked(found[-1].decode(errors="replace")).replace("\0", "") if found else None

    def _masked(self, text: str) -> str:
        data = text.encode()
        if not any(secret in data for secret in self.secrets):
            return text
        return Masker(self.secrets).feed(data, last=True).decode(errors="replace")

    async def _watch(self, process: Process, pipes: Pipes) -> Outcome:
        try:
            while chunk := await process.read():
                self._stderr = (self._stderr + chunk.data)[-(1 << 17) :]
            return await process.wait()
        finally:
            pipes.end_receiving()

    async def _opening(self, method: str, request: Awaitable[T]) -> T:
        limit: timedelta = self._config.start_timeout
        try:
            async with asyncio.timeout(limit.total_seconds()):
                return await self._request(method, request)
        except TimeoutError:
            raise AgentError(f"did not answer {method} within its start_timeout of {format_duration(limit)}.") from None

    async def _request(self, method: str, request: Awaitable[T]) -> T:
        try:
            return await request
        except RequestError as error:
            said = f"{error}{f' {error.data}' if error.data else ''}"[:2000].rstrip(".")
            if error.code == LOGIN_REQUIRED:
                remedy = "Nobody can log in here, so name its key in the row's `secrets`."
                raise Misconfigured(f"needs a login: {said}. {remedy}") from None
            raise Declined(f"answered {method} with an error: {said}.") from None
        except ValidationError as error:
            raise AgentError(f"answered {method} against the protocol: {explain(error):.500}") from None
        except ConnectionError:
            raise AgentError(self._transport.junk or await self._ending()) from None

    async def _ending(self) -> str:
        outcome = await asyncio.shield(self._running[2]) if self._running else Outcome(cancelled=True)
        if outcome.exit_code in (126, 127) and not self._transport.result:
            return f"is missing: {self._config.command} could not be run. {self._remedy()}"
        if outcome.exit_code is not None:
            return f"exited with the code {outcome.exit_code} before it had answered."
        return f"was ended by signal {outcome.signal}." if outcome.signal else "was lost, along with its keeper."

    def _remedy(self) -> str:
        command, variables = self._config.command, {**self._ctx[Host].settings.environ, **self._config.env}
        if found := shutil.which(command, path=variables.get("PATH")):
            return (
                f"The worker has it at {os.path.realpath(found)}. "
                "If the sandbox hides its installation or its interpreter, name their folders in the row's `mounts`."
            )
        if " " in command:
            return "`command` is the program alone, and its arguments go into `args`."
        return "Install it on the worker's PATH, or give its path. A worker keeps the PATH that it was started with."
