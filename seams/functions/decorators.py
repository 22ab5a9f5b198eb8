"""`@task` and `@workflow`, which give a function the options of its runs. It stays callable as it is."""

import inspect
from collections.abc import Callable, Mapping
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from seams.errors import InvalidInput

if TYPE_CHECKING:
    from seams.functions.flow import Flow

P = ParamSpec("P")
R = TypeVar("R")

_FROM_CELERY = {
    "acks_late": 'retries=1, retry_on=["lost"]',
    "bind": "the variables SEAMS_RUN_ID and SEAMS_ATTEMPT in place of self",
    "queue": "labels={...}",
    "rate_limit": "limits=[...], with `seams limit set`",
    **dict.fromkeys(("autoretry_for", "default_retry_delay", "max_retries", "retry_backoff"), "retries=N"),
    **dict.fromkeys(("soft_time_limit", "time_limit"), "timeout=..."),
    **dict.fromkeys(("apply_async", "delay", "s", "si"), "client.call(task, ...), or in a workflow flow.call"),
}
"""What takes the place of an option or a method of Celery's."""


class Declared(Generic[P, R]):
    def __init__(self, function: Callable[P, R], options: Mapping[str, Any]) -> None:
        if not callable(function):
            raise InvalidInput(f"{function!r:.60} is not a function. Give options by name, as in @task(retries=2).")
        if theirs := [f"{name} is Celery's: use {_FROM_CELERY[name]}." for name in options if name in _FROM_CELERY]:
            raise InvalidInput(" ".join(theirs))
        update_wrapper(self, function, updated=())
        self.function, self.declared = function, dict(options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def options(self, **options: Any) -> Self:
        """The same function, with these options in place of its own."""
        return type(self)(self.function, self.declared | options)


class Task(Declared[P, R]):
    """A function that runs as a job."""

    if not TYPE_CHECKING:  # or a type checker would allow any attribute

        def __getattr__(self, name):
            instead = f" That is Celery's: use {_FROM_CELERY[name]}." if name in _FROM_CELERY else ""
            raise AttributeError(f"A task has no attribute {name!r}.{instead}")


class WorkflowFunction(Declared[P, R]):
    """A function that runs as a workflow."""


class _TaskDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class _WorkflowDecorator(Protocol):
    def __call__(
        self, function: Callable[Concatenate["Flow", P], R], /
    ) -> WorkflowFunction[Concatenate["Flow", P], R]: ...


@overload
def task(function: Callable[P, R], /, **options: Any) -> Task[P, R]: ...
@overload
def task(**options: Any) -> _TaskDecorator: ...
def task(function: Any = None, /, **options: Any) -> Any:
    """Declare a task. `options` are a job's, such as `retries`, `timeout`, `secrets` and `limits`."""
    return Task(function, options) if function is not None else lambda function: Task(function, options)


@overload
def workflow(
    function: Callable[Concatenate["Flow", P], R], /, **options: Any
) -> WorkflowFunction[Concatenate["Flow", P], R]: ...
@overload
def workflow(**options: Any) -> _WorkflowDecorator: ...
def workflow(function: Any = None, /, **options: Any) -> Any:
    """Declare a workflow, whose first parameter gets a `Flow`. `options` are a run's, and `schedule`."""
    if function is None:
        return lambda function: workflow(function, **options)
    declared = WorkflowFunction(function, options)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InvalidInput(f"{function.__name__}: a workflow is a plain function. Put what is async in a task.")
    if not inspect.signature(function).parameters:
        raise InvalidInput(f"{function.__name__}: a workflow needs a first parameter, for its Flow.")
    return declared


def as_task(function: Callable[..., Any]) -> Task[..., Any]:
    if isinstance(function, WorkflowFunction):
        raise InvalidInput(f"{function.function.__name__} is a workflow. Start it with `workflow`, not with `call`.")
    return function if isinstance(function, Task) else Task(function, {})


def as_workflow(function: Callable[..., Any]) -> WorkflowFunction[..., Any]:
    if not isinstance(function, WorkflowFunction):
        name = getattr(function, "__name__", "It")
        raise InvalidInput(f"{name} is not a workflow. Put @workflow above it, or run it as a task, with `call`.")
    return function
