"""`Flow`: all that a workflow's function can do durably."""

import json
import os
import shlex
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Generic, ParamSpec, TypeVar, overload

from pydantic_core import to_jsonable_python

from seams.errors import InvalidInput
from seams.functions import failures
from seams.functions.decorators import WorkflowFunction, as_task, as_workflow
from seams.functions.modules import address_of
from seams.functions.replay import Message, Replay, checked
from seams.functions.results import locator_of_result, result_in
from seams.functions.values import StepResult, awaited, encoded, name_of, signature_of
from seams.records.durations import parse_duration
from seams.records.python_workflows import MAX_AWAITED
from seams.records.runs import Run, State

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", covariant=True)
H = TypeVar("H", bound="Child[Any]")

Duration = float | str | timedelta

_INCIDENTAL = frozenset({"retries", "retry_on", "timeout", "start_timeout", "priority", "limits", "tags", "name"})
_INCIDENTAL |= {"cpus", "memory", "gpus"}
"""A call whose options differ only in these is the same call."""


def seconds_of(duration: Duration | None) -> float | None:
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if duration is None or (isinstance(duration, int | float) and duration <= 0):
        return None if duration is None else 0
    return parse_duration(duration).total_seconds()


def _plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """A handle stands for its run's id."""

    def other(value: Any) -> str:
        if isinstance(value, Child):
            return value.id
        if isinstance(value, os.PathLike):
            return str(os.fspath(value))
        raise InvalidInput(f"{value!r:.60} cannot be the value of an option.")

    given = {name: value for name, value in options.items() if value is not None}
    return dict(to_jsonable_python(given, fallback=other, timedelta_mode="float"))


def _spelled(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value):.60}" for name, value in arguments.items())


class Child(Generic[T]):
    """The handle of a run that a workflow has started."""

    def __init__(
        self, replay: Replay, label: str, outcome: Message, ended: Message | None, load: Callable[[Any], T] | None
    ) -> None:
        self.id: str = outcome["id"]
        self.session_id: str | None = outcome.get("session_id")
        self._replay, self._label, self._ended, self._load = replay, label, ended, load

    def __repr__(self) -> str:
        return f"<{self.id}: {self._label}>"

    def wait(self, timeout: Duration | None = None) -> Run:
        """The run once it has ended, however it ended. Past `timeout` it raises TimeoutError, and the run goes on."""
        if timeout is not None:
            _first(self._replay, [self], timeout)
        self._replay.turn()
        if not self._ended:
            call = {"verb": "wait", "label": self._label, "runs": [self.id]}
            self._ended = checked(self._replay.send(call))["run"]
        return Run.model_validate(self._ended)

    def result(self, timeout: Duration | None = None) -> T:
        """A function's value, a turn's output or answer, or a job's stdout. Raises `RunFailed` unless it succeeded."""
        locator = locator_of_result(run := self.wait(timeout))
        value: T = result_in(run, self._replay.read(locator) if locator else None)
        return self._load(value) if self._load else value

    def cancel(self) -> None:
        """It changes nothing if the run has ended."""
        self._replay.call("cancel", f"cancel({self._label})", self.id, runs=[self.id])


def _first(replay: Replay, handles: Sequence[H], timeout: Duration | None) -> H:
    if not 0 < len(handles) <= MAX_AWAITED:
        raise InvalidInput(f"first takes from 1 to {MAX_AWAITED:,} handles.")
    ids, seconds = [each.id for each in handles], seconds_of(timeout)
    label = f"first({handles[0]._label:.200}{f', and {len(ids) - 1:,} more' * (len(ids) > 1)})"
    outcome, _ = replay.call("first", label, [sorted(ids), seconds is None], runs=ids, seconds=seconds)
    if outcome.get("timed_out"):
        raise TimeoutError(f"{ids[0] if len(ids) == 1 else 'Each run'} was still under way after {timeout}.")
    return handles[ids.index(outcome["id"])]


class Flow:
    """The first argument of a workflow. Each call is recorded, and a replay gets the recorded outcome."""

    def __init__(self, id: str, replay: Replay, module: str) -> None:
        self.id = id
        """Of the workflow's run."""
        self._replay, self._module = replay, module

    def _start(
        self,
        verb: str,
        label: str,
        options: Mapping[str, Any],
        function: Message | None = None,
        load: Callable[[Any], Any] | None = None,
    ) -> Child[Any]:
        if local := [name for name in ("upload", "images") if options.get(name)]:
            remedy = "Send them with the client's `upload`, give its id as an input, and name that in `fetch`."
            raise InvalidInput(f"{local[0]}: a workflow runs on a worker, away from your files. {remedy}")
        body = _plain(options)
        what = {name: body[name] for name in sorted(body.keys() - _INCIDENTAL)}
        if function:
            body["function"] = function
            encoded(function["arguments"], f"What {function['name']} is given")
            # Corrected code may come in a file of another name.
            what["function"] = function | ({"module": None} if function["module"] == self._module else {})
        outcome, ended = self._replay.call(verb, label, what, body=body)
        self._replay.afresh |= not outcome.get("kept")
        return Child(self._replay, label, outcome, ended, load)

    def run(self, /, command: str | Sequence[str], **options: Any) -> Child[str]:
        """Start a job: a shell line, or an argv. `options` are a job's."""
        given = command if isinstance(command, str) else [os.fspath(part) for part in command]
        label = f"run({given if isinstance(given, str) else shlex.join(given)!r:.200})"
        return self._start("run", label, options | {"command": given})

    def ask(self, /, text: str, **options: Any) -> Child[Any]:
        """Send a message to a new session, or to `session_id`. `options` are a turn's."""
        return self._start("ask", f"ask({text!r:.200})", options | {"text": text})

    @overload
    def call(self, function: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs) -> Child[R]: ...
    @overload
    def call(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Child[R]: ...
    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Child[Any]:
        """Start a task, or any function at the top level of a file, as a job."""
        task = as_task(function)
        (module, name), signature = address_of(task.function), signature_of(task.function)
        called = {"module": module, "name": name, "arguments": (arguments := signature.dump(args, kwargs))}
        return self._start("call", f"{name}({_spelled(arguments)})", task.declared, called, signature.result.load)

    @overload
    def workflow(
        self, workflow: WorkflowFunction[..., R], /, inputs: Mapping[str, Any] | None = None, **options: Any
    ) -> Child[R]: ...
    @overload
    def workflow(self, workflow: str | Mapping[str, Any], /, inputs: Mapping[str, Any] | None = None) -> Child[Any]: ...
    def workflow(self, workflow: Any, /, inputs: Mapping[str, Any] | None = None, **options: Any) -> Child[Any]:
        """Start another workflow: a function, the name of one that is kept, or a mapping of steps."""
        if isinstance(workflow, str | Mapping):
            if options:
                raise InvalidInput(f"{', '.join(options)}: only a workflow that is a function takes options here.")
            target: Message = {"name": workflow} if isinstance(workflow, str) else dict(workflow)
            target["inputs"] = {**target.get("inputs", {}), **(inputs or {})}
            return self._start("workflow", f"workflow({target.get('name') or 'steps'!r})", {"target": target})
        declared = as_workflow(workflow)
        (module, name), signature = address_of(declared.function), signature_of(declared.function, 1)
        called = {"module": module, "name": name, "arguments": (arguments := signature.dump_inputs(inputs or {}))}
        options = declared.declared | options | {"schedule": None}
        return self._start("workflow", f"{name}({_spelled(arguments)})", options, called, signature.result.load)

    def first(self, handles: Iterable[H], timeout: Duration | None = None) -> H:
        """The one that ended first. Past `timeout` it raises TimeoutError, and the runs go on."""
        return _first(self._replay, list(handles), timeout)

    def sleep(self, duration: Duration) -> None:
        """For a number of seconds, a `timedelta`, or text such as "2h"."""
        seconds = seconds_of(duration) or 0
        self._replay.call("sleep", f"sleep({duration})", seconds, seconds=seconds)

    def approve(self, prompt: str, *, show: Sequence[str | Child[Any]] = (), timeout: Duration | None = None) -> bool:
        """Ask a person. False if they deny it, or if nobody answers within `timeout`.

        It first waits for the runs in `show` to end, and carries their answers, output and diffs.
        """
        label, body = f"approve({prompt!r:.200})", _plain({"prompt": prompt, "show": list(show)})
        for id in body["show"]:  # nobody can judge what is still being made
            Child[None](self._replay, str(id), {"id": id}, None, None).wait()
        # A retry keeps an approval only if all that came before it is kept too.
        request = {"body": body | {"afresh": self._replay.afresh}, "seconds": seconds_of(timeout)}
        gate = Child[None](self._replay, label, *self._replay.call("approve", label, body, **request), None)
        return gate.wait().state is State.SUCCEEDED

    def receive(self, name: str, timeout: Duration | None = None) -> Any:
        """The value of the next signal of this name. Past `timeout` it raises TimeoutError."""
        request = {"body": {"name": name}, "seconds": seconds_of(timeout)}
        outcome, _ = self._replay.call("receive", f"receive({name!r:.200})", name, **request)
        if outcome.get("timed_out"):
            raise TimeoutError(f"No signal {name!r} came within {timeout}.")
        return outcome["value"]

    @overload
    def step(self, function: Callable[P, Coroutine[Any, Any, R]], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def step(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Run a function here, at least once, and record what it returns or raises."""
        replay, name, result, cause = self._replay, name_of(function), StepResult(function), None
        call, record = replay.begin("step", f"step({name})", [name, args, kwargs])
        if not (outcome := record.get("outcome") or replay.recall(call)):
            replay.in_step = True
            try:
                outcome = result.dump(awaited(function(*args, **kwargs)))
            except Exception as error:
                outcome, cause = {"raised": failures.recorded(error)}, error
            finally:
                replay.in_step = False
            replay.turn()
            # As a replay will find it.
            outcome = json.loads(json.dumps(outcome)) | checked(replay.send(call | {"body": outcome}))
        else:
            replay.turn()
        replay.afresh |= not outcome.get("kept")
        if "raised" in checked(outcome):
            raise failures.rebuilt(outcome["raised"]) from cause
        return result.load(replay.value(outcome), outcome.get("class"))
