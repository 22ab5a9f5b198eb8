"""The same client for code that has no event loop. Each method is `AsyncClient`'s, run over blocking I/O."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from seams.client.asynchronous import AsyncClient, AsyncHandle, Timeout
from seams.client.connection import PATIENCE
from seams.client.transport import BlockingTransport, finish, iterate
from seams.records.runs import Run

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    return _adapt(method, finish)


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    return _adapt(method, iterate)


def _submitting(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, AsyncHandle]],
) -> Callable[Concatenate[Any, P], "Handle"]:
    return _adapt(method, lambda coroutine: Handle(finish(coroutine)))


def _submitting_many(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, list[AsyncHandle]]],
) -> Callable[Concatenate[Any, P], list["Handle"]]:
    return _adapt(method, lambda coroutine: [Handle(twin) for twin in finish(coroutine)])


def _adapt(method: Callable[..., Any], drive: Callable[[Any], T]) -> Callable[..., T]:
    @wraps(method)
    def call(self: "Client | Handle", *args: Any, **kwargs: Any) -> T:
        return drive(method(self._twin, *args, **kwargs))

    return call


class _NeverSuspends(AsyncClient):
    _transport = BlockingTransport


class Client:
    """A client of the service at `url` (default `SEAMS_URL`), or else of the local one, which it starts when needed.

    `patience` is the number of seconds for which a call is tried again while the service is away.
    Threads may share one client.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = PATIENCE) -> None:
        self._twin = _NeverSuspends(url, token, patience=patience)
        self.connection = self._twin.connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @overload
    def call(
        self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> "FunctionHandle[T]": ...
    @overload
    def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> "FunctionHandle[T]": ...
    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "FunctionHandle[Any]":
        """Run a task, or any function at the top level of a file, as a job. `task.options(…)` gives it options."""
        return FunctionHandle(finish(self._twin.call(function, *args, **kwargs)))

    close = _blocking(AsyncClient.close)
    run = _submitting(AsyncClient.run)
    run_many = _submitting_many(AsyncClient.run_many)
    ask = _submitting(AsyncClient.ask)
    workflow = _submitting(AsyncClient.workflow)
    signal = _blocking(AsyncClient.signal)
    handle = _submitting(AsyncClient.handle)
    get = _blocking(AsyncClient.get)
    runs = _blocking(AsyncClient.runs)
    wait = _blocking(AsyncClient.wait)
    cancel = _blocking(AsyncClient.cancel)
    retry = _submitting(AsyncClient.retry)
    why = _blocking(AsyncClient.why)
    rerun = _submitting(AsyncClient.rerun)
    options = _blocking(AsyncClient.options)
    attempts = _blocking(AsyncClient.attempts)
    output = _blocking(AsyncClient.output)
    follow = _iterating(AsyncClient.follow)
    spill = _iterating(AsyncClient.spill)
    diff = _blocking(AsyncClient.diff)
    create_session = _blocking(AsyncClient.create_session)
    session = _blocking(AsyncClient.session)
    sessions = _blocking(AsyncClient.sessions)
    unread = _blocking(AsyncClient.unread)
    withdraw = _blocking(AsyncClient.withdraw)
    search = _blocking(AsyncClient.search)
    fork = _blocking(AsyncClient.fork)
    delete_session = _blocking(AsyncClient.delete_session)
    rebuild_sessions = _blocking(AsyncClient.rebuild_sessions)
    events = _iterating(AsyncClient.events)
    watch = _iterating(AsyncClient.watch)
    approvals = _blocking(AsyncClient.approvals)
    approval = _blocking(AsyncClient.approval)
    approve = _blocking(AsyncClient.approve)
    deny = _blocking(AsyncClient.deny)
    answer = _blocking(AsyncClient.answer)
    schedule = _blocking(AsyncClient.schedule)
    schedules = _blocking(AsyncClient.schedules)
    get_schedule = _blocking(AsyncClient.get_schedule)
    edit_schedule = _blocking(AsyncClient.edit_schedule)
    pause = _blocking(AsyncClient.pause)
    resume = _blocking(AsyncClient.resume)
    trigger = _submitting(AsyncClient.trigger)
    backfill = _blocking(AsyncClient.backfill)
    delete_schedule = _blocking(AsyncClient.delete_schedule)
    preview = _blocking(AsyncClient.preview)
    apply = _blocking(AsyncClient.apply)
    apply_workflow = _blocking(AsyncClient.apply_workflow)
    workflows = _blocking(AsyncClient.workflows)
    get_workflow = _blocking(AsyncClient.get_workflow)
    delete_workflow = _blocking(AsyncClient.delete_workflow)
    steps = _blocking(AsyncClient.steps)
    inputs = _blocking(AsyncClient.inputs)
    calls = _blocking(AsyncClient.calls)
    step_files = _blocking(AsyncClient.step_files)
    upload = _blocking(AsyncClient.upload)
    files = _blocking(AsyncClient.files)
    download = _blocking(AsyncClient.download)
    deliveries = _blocking(AsyncClient.deliveries)
    webhook_secret = _blocking(AsyncClient.webhook_secret)
    set_limit = _blocking(AsyncClient.set_limit)
    limits = _blocking(AsyncClient.limits)
    delete_limit = _blocking(AsyncClient.delete_limit)
    workers = _blocking(AsyncClient.workers)
    drain = _blocking(AsyncClient.drain)
    workspaces = _blocking(AsyncClient.workspaces)
    delete_workspace = _blocking(AsyncClient.delete_workspace)
    release_workspace = _blocking(AsyncClient.release_workspace)
    status = _blocking(AsyncClient.status)
    create_token = _blocking(AsyncClient.create_token)
    tokens = _blocking(AsyncClient.tokens)
    revoke_token = _blocking(AsyncClient.revoke_token)
    console_link = _blocking(AsyncClient.console_link)


class Handle:
    """A run that was submitted."""

    def __init__(self, twin: AsyncHandle) -> None:
        self._twin = twin
        self.id = twin.id
        self.session_id = twin.session_id

    def __repr__(self) -> str:
        return repr(self._twin)

    @property
    def run(self) -> Run:
        """The record as it was last seen."""
        return self._twin.run

    def result(self, timeout: Timeout = None) -> Any:
        """A function's value, a turn's output or answer, or a job's stdout. Raises `RunFailed` unless it succeeded."""
        return finish(self._twin.result(timeout))

    refresh = _blocking(AsyncHandle.refresh)
    wait = _blocking(AsyncHandle.wait)
    cancel = _blocking(AsyncHandle.cancel)
    retry = _submitting(AsyncHandle.retry)
    why = _blocking(AsyncHandle.why)
    output = _blocking(AsyncHandle.output)
    follow = _iterating(AsyncHandle.follow)


class FunctionHandle(Handle, Generic[T]):
    """Of a task. Its result is rebuilt by the function's type hint."""

    def result(self, timeout: Timeout = None) -> T:
        value: T = super().result(timeout)
        return value
