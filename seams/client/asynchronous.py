"""Every call of the API, as coroutines that take options and return records."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, ParamSpec, TypeVar, overload

from seams.client import batches, local, requests, streams, transfers
from seams.client.administration import Administration
from seams.client.calls import MAX_PAGE
from seams.client.connection import segment
from seams.client.uploads import uploaded
from seams.client.workflows import Workflows, names_a_function
from seams.errors import InvalidInput, NotFound
from seams.functions.results import locator_of_result, result_in
from seams.records.base import Page
from seams.records.durations import parse_duration
from seams.records.events import Delta, Event
from seams.records.options import JobSpec, NewTurn, SessionSpec, TurnSpec
from seams.records.runs import Attempt, Options, Run, Why
from seams.records.schedules import Coming, Preview, Schedule
from seams.records.sessions import Approval, Decision, Fork, Hit, Session, SessionOrder, UnreadMessage

P = ParamSpec("P")
R = TypeVar("R")
StreamName = Literal["stdout", "stderr"]
Timeout = float | str | timedelta | None


class AsyncClient(Administration, Workflows):
    """A client of the service at `url` (default `SEAMS_URL`), or else of the local one, which it starts when needed.

    `patience` is the number of seconds for which a call is tried again while the service is away.
    """

    async def _submit(self, path: str, body: dict[str, Any], key: str | None, asked: object = None) -> "AsyncHandle":
        return AsyncHandle(self, Run.model_validate(await self.connection.create(path, body, key, asked)))

    # Runs

    async def run(
        self, /, command: str | Sequence[str], *, key: str | None = None, clean_env: bool = False, **options: Any
    ) -> "AsyncHandle":
        """Submit a job: a shell line, or an argv. `options` are a run's. The same `key` gives the same run."""
        options["command"] = command if isinstance(command, str) else [os.fspath(part) for part in command]
        options = await uploaded(self.connection, requests.given(options), key)
        placed = self.connection.placed(options, {} if clean_env else local.callers_variables())
        return await self._submit("/jobs", requests.body(JobSpec, placed), key, [options, clean_env])

    async def run_many(
        self, /, jobs: Iterable[batches.Job], *, key: str | None = None, clean_env: bool = False, **options: Any
    ) -> list["AsyncHandle"]:
        """Submit up to 1,000 jobs, all or none. Each is a command, or a mapping of options over `options`."""
        made = await batches.submit(self.connection, jobs, options, key, clean_env)
        return [AsyncHandle(self, Run.model_validate(run)) for run in made]

    async def ask(
        self, /, text: str, *, session_id: str | None = None, key: str | None = None, **options: Any
    ) -> "AsyncHandle":
        """Send a message to a new session, or to the one named. `options` are a turn's.

        Each of `images` is a file's path, its bytes, or the locator of a kept file.
        """
        if session_id and options.get("agent"):
            raise InvalidInput("A session keeps its agent. Give either a session or an agent.")
        options = requests.given(options | {"text": text, "session_id": session_id})
        if images := options.pop("images", None):
            options["images"] = await self.connection.blocking(lambda: transfers.images(images))
        options = await uploaded(self.connection, options, key)
        placed = self.connection.placed(options, local.callers_path())
        if placed.pop("session_id", None) and session_id:
            path, body = f"/sessions/{segment(session_id)}/messages", requests.body(TurnSpec, placed)
        else:
            path, body = "/turns", requests.body(NewTurn, placed)
        return await self._submit(path, body, key, options)

    async def workflow(
        self,
        workflow: str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any],
        /,
        inputs: Mapping[str, Any] | None = None,
        *,
        upload: transfers.Paths = (),
        key: str | None = None,
    ) -> "AsyncHandle":
        """Start a workflow: a function, `FILE.py:NAME`, a YAML file, a mapping of that shape, or a kept one's name."""
        if not (callable(workflow) or names_a_function(workflow)):
            return AsyncHandle(self, await self._start(workflow, inputs or {}, upload, key))
        if upload:
            raise InvalidInput(
                "A Python workflow has no folder. Pass it the id from `upload`, for its calls to `fetch`."
            )
        from seams.client import functions

        return AsyncFunctionHandle(self, *await functions.start_workflow(self.connection, workflow, inputs or {}, key))

    @overload
    async def call(
        self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> "AsyncFunctionHandle[R]": ...
    @overload
    async def call(
        self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> "AsyncFunctionHandle[R]": ...
    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "AsyncFunctionHandle[Any]":
        """Run a task, or any function at the top level of a file, as a job. `task.options(…)` gives it options."""
        from seams.client import functions

        return AsyncFunctionHandle(self, *await functions.start_task(self.connection, function, args, kwargs))

    async def signal(self, run_id: str, name: str, value: Any = None, *, key: str | None = None) -> Run:
        """Send a value to a Python workflow. It is kept until the workflow receives it."""
        from seams.functions.values import Value, encoded

        path = f"/runs/{segment(run_id)}/signals/{segment(name)}"
        body: Any = encoded(Value("The signal", Any).dump(value), "The signal").encode()
        return Run.model_validate(await self.connection.post_once(path, body, key))

    async def handle(self, run_id: str) -> "AsyncHandle":
        return AsyncHandle(self, await self.get(run_id))

    async def get(self, run_id: str) -> Run:
        return Run.model_validate(await streams.get_run(self.connection, run_id))

    async def runs(self, /, *, limit: int | None = 100, cursor: str | None = None, **filters: Any) -> Page[Run]:
        """The newest first. The filters are those of `GET /runs`, such as state (one or a list), kind, tag and q.

        `since`, `until` and `ended_since` take a datetime, or a timedelta for how long ago.
        """
        filters = {
            name: each.total_seconds() if isinstance(each, timedelta) else each for name, each in filters.items()
        }
        return await self._page(Run, "/runs", limit, cursor, **filters)

    async def wait(self, run_id: str, timeout: Timeout = None) -> Run:
        """The run once it has ended, however it ended. Past `timeout` it raises TimeoutError, and the run goes on."""
        seconds = None if timeout is None else parse_duration(timeout).total_seconds() if timeout else 0
        return Run.model_validate(await streams.wait(self.connection, run_id, seconds))

    async def cancel(self, run_id: str) -> Run:
        return await self._record(Run, "POST", f"/runs/{segment(run_id)}/cancel")

    async def retry(
        self,
        run_id: str,
        *,
        key: str | None = None,
        code: str | os.PathLike[str] | None = None,
        in_workflow: bool = False,
    ) -> "AsyncHandle":
        """A new run with the options of one that has ended. `code` is the corrected file of a Python function.

        With `in_workflow`, a failed step or item never runs alone, and the steps that have run after it run again.
        """
        if code:
            from seams.client import functions

            body = await functions.correction(self.connection, await self.get(run_id), code)
            return await self._submit(f"/runs/{segment(run_id)}/corrections", body, key)
        return await self._submit(f"/runs/{segment(run_id)}/retry{'?in_workflow=true' * in_workflow}", {}, key)

    async def rerun(self, run_id: str, /, *, key: str | None = None, **changes: Any) -> "AsyncHandle":
        """A new job with another's options, but for `changes`. None clears one. `env` and `labels` change by name."""
        return await self._submit(f"/runs/{segment(run_id)}/rerun", requests.job_changes(changes), key)

    async def options(self, run_id: str) -> Options:
        """What the run was asked to do. Of its variables, only the names."""
        return await self._record(Options, "GET", f"/runs/{segment(run_id)}/options")

    async def why(self, run_id: str) -> Why:
        return await self._record(Why, "GET", f"/runs/{segment(run_id)}/why")

    async def attempts(self, run_id: str) -> Page[Attempt]:
        """Those before the current one."""
        return await self._list(Attempt, f"/runs/{segment(run_id)}/attempts")

    async def output(
        self, run_id: str, stream: StreamName = "stdout", *, attempt: int | None = None, offset: int = 0
    ) -> bytes:
        """All that a job has written so far, in memory. `follow` streams it."""
        chunks = streams.output(self.connection, run_id, stream, attempt=attempt, offset=offset)
        return b"".join([chunk async for chunk in chunks])

    def follow(
        self, run_id: str, stream: StreamName = "stdout", *, attempt: int | None = None, offset: int = 0
    ) -> AsyncGenerator[bytes, None]:
        """A job's output as it comes, through any retries, until the job ends."""
        return streams.output(self.connection, run_id, stream, attempt=attempt, offset=offset, follow=True)

    def spill(
        self, locator: str, *, bytes: str | None = None, lines: str | None = None, grep: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Stored output, in chunks: all of it, `bytes="A:B"` (from 0, without B), `lines="A:B"` (from 1), or `grep`."""
        return streams.download(self.connection, *requests.spill(locator, bytes, lines, grep))

    async def diff(self, id: str, *, stat: bool = False) -> bytes:
        """What a run or a whole session changed, as a patch that `git apply` takes. With `stat`, a line a file."""

        async def of(kind: str) -> bytes:
            path, query = f"/{kind}/{segment(id)}/diff", {"stat": "true" if stat else None}
            return b"".join([chunk async for chunk in streams.download(self.connection, path, query, {})])

        try:
            return await of("sessions" if id.startswith("ses_") else "runs")
        except NotFound:
            if "_" not in id:
                with suppress(NotFound):
                    return await of("sessions")
            raise

    # Sessions and approvals

    async def create_session(self, /, *, key: str | None = None, **options: Any) -> Session:
        body = requests.body(SessionSpec, self.connection.placed(requests.given(options), {}))
        return Session.model_validate(await self.connection.create("/sessions", body, key, requests.given(options)))

    async def session(self, session_id: str) -> Session:
        return await self._record(Session, "GET", f"/sessions/{segment(session_id)}")

    async def sessions(
        self, *, limit: int | None = 100, cursor: str | None = None, order: SessionOrder | None = None
    ) -> Page[Session]:
        return await self._page(Session, "/sessions", limit, cursor, order=order)

    async def unread(self, session_id: str) -> Page[UnreadMessage]:
        return await self._record(Page[UnreadMessage], "GET", f"/sessions/{segment(session_id)}/unread")

    async def withdraw(self, session_id: str, message_id: str) -> None:
        """Take back a message that `unread` lists."""
        path = f"/sessions/{segment(session_id)}/unread/{segment(message_id)}"
        await self.connection.call("DELETE", path, headers={"Idempotency-Key": os.urandom(16).hex()})

    async def search(self, query: str, *, limit: int | None = 100, cursor: str | None = None) -> Page[Hit]:
        return await self._page(Hit, "/sessions/search", limit, cursor, q=query)

    async def fork(
        self, session_id: str, seq: int | None = None, *, files: bool = False, key: str | None = None
    ) -> Session:
        """A new session with the events up to `seq`. With `files` it has its own copy of the folder, as it was then."""
        path, body = f"/sessions/{segment(session_id)}/fork", requests.body(Fork, {"seq": seq, "files": files or None})
        return Session.model_validate(await self.connection.create(path, body, key))

    async def delete_session(self, session_id: str) -> None:
        await self.connection.call("DELETE", f"/sessions/{segment(session_id)}")

    async def rebuild_sessions(self) -> int:
        """Rebuild all that is derived from the sessions' logs. Returns how many sessions there are."""
        return int((await self.connection.call("POST", "/sessions/rebuild"))["sessions"])

    async def events(self, session_id: str, *, after: int = 0) -> AsyncGenerator[Event, None]:
        """The session's log as it stands."""
        while True:
            query = {"after": after, "limit": MAX_PAGE}
            page = await self.connection.call("GET", f"/sessions/{segment(session_id)}/events", query=query)
            for event in map(Event.model_validate, page["items"]):
                after = event.seq
                yield event
            if not (page["items"] and page.get("cursor")):
                return

    async def watch(
        self, session_id: str, *, after: int = 0, run_id: str | None = None
    ) -> AsyncGenerator[Event | Delta, None]:
        """The log and all that is added to it, with answers as they stream. With `run_id`, that one turn."""
        async with aclosing(streams.events(self.connection, session_id, after=after, run_id=run_id)) as events:
            async for kind, data in events:
                yield Delta.model_validate(data) if kind == "delta" else Event.model_validate(data)

    async def approvals(self, *, run_id: str | None = None, session_id: str | None = None) -> Page[Approval]:
        """Those that wait for a decision. A run's include its descendants'."""
        return await self._page(Approval, "/approvals", None, None, run_id=run_id, session_id=session_id)

    async def approval(self, approval_id: str) -> Approval:
        return await self._record(Approval, "GET", f"/approvals/{segment(approval_id)}")

    async def approve(self, approval_id: str, reason: str | None = None) -> Approval:
        """The id may also be that of a run which waits for exactly one approval; the same for `deny`."""
        return await self._decide(approval_id, "allow", reason=reason)

    async def deny(self, approval_id: str, reason: str | None = None) -> Approval:
        return await self._decide(approval_id, "deny", reason=reason)

    async def answer(self, approval_id: str, text: str) -> Approval:
        """Answer an agent's question. `deny` declines one."""
        return await self._decide(approval_id, "allow", answer=text)

    async def _decide(self, approval_id: str, decision: str, **said: str | None) -> Approval:
        # Sent again without a key, an answer under a run's id would decide that run's next approval, unseen.
        body = requests.body(Decision, {"decision": decision, **said})
        return Approval.model_validate(await self.connection.post_once(f"/approvals/{segment(approval_id)}", body))

    # Schedules. Each is named by its id or its name.

    async def schedule(self, /, *, key: str | None = None, **fields: Any) -> Schedule:
        """Add a schedule: one of `in_`, `at`, `every` and `cron`, one of `run`, `ask` and `workflow`, and options."""
        return await requests.add_schedule(self.connection, fields, key)

    async def schedules(self, *, limit: int | None = 100, cursor: str | None = None) -> Page[Schedule]:
        return await self._page(Schedule, "/schedules", limit, cursor)

    async def get_schedule(self, schedule: str) -> Schedule:
        return await self._record(Schedule, "GET", f"/schedules/{segment(schedule)}")

    async def edit_schedule(self, /, schedule: str, **fields: Any) -> Schedule:
        """Takes the fields of `schedule`. A new timing or target replaces the old one, and None clears a field."""
        body = requests.schedule_changes(self.connection, await uploaded(self.connection, fields, None))
        return await self._record(Schedule, "PATCH", f"/schedules/{segment(schedule)}", body)

    async def pause(self, schedule: str) -> Schedule:
        return await self._record(Schedule, "POST", f"/schedules/{segment(schedule)}/pause")

    async def resume(self, schedule: str) -> Schedule:
        return await self._record(Schedule, "POST", f"/schedules/{segment(schedule)}/resume")

    async def trigger(self, schedule: str, *, key: str | None = None) -> "AsyncHandle":
        return await self._submit(f"/schedules/{segment(schedule)}/trigger", {}, key)

    async def backfill(
        self, schedule: str, start: datetime | str, end: datetime | str, *, key: str | None = None
    ) -> Page[Run]:
        """A run for each occurrence from `start` to `end`."""
        return await requests.backfill(self.connection, schedule, {"start": start, "end": end}, key)

    async def delete_schedule(self, schedule: str) -> None:
        await self.connection.call("DELETE", f"/schedules/{segment(schedule)}")

    async def preview(self, /, **timing: Any) -> Coming:
        """When a schedule with this timing would run. Also takes `after` and `count`."""
        body = requests.body(Preview, requests.zoned(timing))
        await self.connection.ensure_service()
        return await self._record(Coming, "POST", "/schedules/preview", body)


class AsyncHandle:
    """A run that was submitted. `run` is the record as it was last seen."""

    def __init__(self, client: AsyncClient, run: Run) -> None:
        self._client = client
        self.id = run.id
        self.session_id = run.session_id
        self.run = run

    def __repr__(self) -> str:
        return f"<{self.run.kind} {self.id}, last seen {self.run.state}>"

    async def refresh(self) -> Run:
        self.run = await self._client.get(self.id)
        return self.run

    async def wait(self, timeout: Timeout = None) -> Run:
        """The run once it has ended, however it ended. Past `timeout` it raises TimeoutError, and the run goes on."""
        self.run = await self._client.wait(self.id, timeout)
        return self.run

    async def result(self, timeout: Timeout = None) -> Any:
        """A function's value, a turn's output or answer, or a job's stdout. Raises `RunFailed` unless it succeeded."""
        locator = locator_of_result(run := await self.wait(timeout))
        stored = b"".join([chunk async for chunk in self._client.spill(locator)]) if locator else None
        return result_in(run, None if stored is None else stored.decode(errors="replace"))

    async def cancel(self) -> Run:
        self.run = await self._client.cancel(self.id)
        return self.run

    async def retry(self) -> "AsyncHandle":
        return await self._client.retry(self.id)

    async def why(self) -> Why:
        return await self._client.why(self.id)

    async def output(self, stream: StreamName = "stdout") -> bytes:
        return await self._client.output(self.id, stream)

    def follow(self, stream: StreamName = "stdout") -> AsyncGenerator[bytes, None]:
        return self._client.follow(self.id, stream, attempt=1)


class AsyncFunctionHandle(AsyncHandle, Generic[R]):
    """Of a task or a Python workflow. Its result is rebuilt by the function's type hint."""

    def __init__(self, client: AsyncClient, run: Run, load: Callable[[Any], R] | None) -> None:
        super().__init__(client, run)
        self._load = load

    async def result(self, timeout: Timeout = None) -> R:
        value: R = await super().result(timeout)
        return self._load(value) if self._load else value
