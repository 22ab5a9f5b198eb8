"""Running a Python workflow in a unit test, with no service. Time is skipped, and the test gives the results.

simulation = Simulation()
simulation.on_run("make build", stdout="built")
simulation.on_approve("Ship it?", True)
assert simulation.run(release, {"repo": "..."}) == {"shipped": True}
"""

import asyncio
import inspect
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import reduce
from math import inf
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from seams.errors import InvalidInput
from seams.functions import failures
from seams.functions.decorators import WorkflowFunction, as_workflow
from seams.functions.flow import Duration, Flow, seconds_of
from seams.functions.modules import address_of
from seams.functions.replay import Message, Replay
from seams.functions.values import Value, signature_of
from seams.records.ids import new_id
from seams.records.options import JobSpec
from seams.records.schedules import ScheduledTurn

__all__ = ["Simulation", "Started"]

R = TypeVar("R")


class _Stuck(BaseException):
    """The test lacks something, which the workflow's own `except` must not hide."""


@dataclass
class Started:
    """A run that the workflow has started."""

    id: str
    verb: str
    """`run`, `ask`, `call`, `workflow` or `approve`."""
    subject: str
    """The command, the message, the function's name or the question."""
    options: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    state: str = "running"


@dataclass(frozen=True)
class _Answer:
    ending: Message
    takes: float


def _failed(reason: str, **fields: Any) -> Message:
    return {"state": "failed", "reason": reason, **fields}


def _call(function: Callable[..., Any], arguments: Message) -> Any:
    bound = (signature := signature_of(function)).load(arguments)
    if inspect.iscoroutine(value := function(*bound.args, **bound.kwargs)):
        with ThreadPoolExecutor(1) as thread:  # the test may have an event loop of its own
            value = thread.submit(asyncio.run, value).result()
    return signature.result.dump(value)


class Simulation:
    """Tasks, steps and child workflows really run, in this process, unless `on_call` gives their results.

    A pattern is the whole text, or a glob. Several results for one pattern are used in turn, and the last one stays.
    """

    def __init__(self) -> None:
        self.started: list[Started] = []
        self._now = 0.0
        self._answers = defaultdict[tuple[str, str], list[_Answer]](list)
        self._signals: list[tuple[float, str, Any]] = []
        self._runs: dict[str, tuple[Started, float, Message]] = {}

    @property
    def elapsed(self) -> timedelta:
        """The time that has been skipped."""
        return timedelta(seconds=self._now)

    def _give(self, verb: str, pattern: str, takes: Duration, ending: Message) -> None:
        self._answers[verb, pattern].append(_Answer({"state": "succeeded"} | ending, seconds_of(takes) or 0))

    def on_run(
        self, pattern: str, *, stdout: str = "", stderr: str = "", exit_code: int = 0, takes: Duration = 0
    ) -> None:
        streams = {"stdout": stdout, "stderr": stderr}
        output = {name: {"preview": text, "bytes": len(text.encode())} for name, text in streams.items()}
        self._give("run", pattern, takes, output | {"exit_code": exit_code} | (_failed("exit") if exit_code else {}))

    def on_ask(
        self, pattern: str, answer: str = "", *, output: Any = None, error: str | None = None, takes: Duration = 0
    ) -> None:
        said = {"answer": answer, "output": Value("output", Any).dump(output)}
        self._give("ask", pattern, takes, _failed("model", error=error) if error else said)

    def on_approve(self, pattern: str, approved: bool | None, *, takes: Duration = 0) -> None:
        """With None, nobody ever answers."""
        self._give("approve", pattern, takes, {} if approved else _failed("denied"))
        if approved is None:
            self._answers["approve", pattern][-1] = _Answer({}, inf)

    def on_call(
        self, function: Callable[..., Any] | str, result: Any = None, *, error: str | None = None, takes: Duration = 0
    ) -> None:
        """In place of a task or a child workflow. A kept workflow goes by its name."""
        name = function if isinstance(function, str) else address_of(getattr(function, "function", function))[1]
        returned = {"output": Value("result", Any).dump(result)}
        self._give("call", name, takes, {"function": name} | (_failed("exit", error=error) if error else returned))

    def signal(self, name: str, value: Any = None, *, after: Duration = 0) -> None:
        """`after` counts from the start of the simulation."""
        self._signals.append((seconds_of(after) or 0, name, Value("The signal", Any).dump(value)))

    def run(self, workflow: WorkflowFunction[..., R], inputs: Mapping[str, Any] | None = None) -> R:
        """What the workflow returns or raises. It fails the test if it needs a result that was not given."""
        signature = signature_of(as_workflow(workflow).function, 1)
        try:
            value: R = signature.result.load(self._play(workflow.function, signature.dump_inputs(inputs or {})))
        except _Stuck as stuck:
            raise AssertionError(str(stuck)) from None
        return value

    def _play(self, function: Callable[..., Any], inputs: Message) -> Any:
        signature, link = signature_of(function, 1), _Link(self)
        flow = Flow(new_id("run"), Replay(link, iter(()), str(Path.cwd())), function.__module__)
        bound = signature.load_inputs(inputs)
        try:
            return signature.result.dump(function(flow, *bound.args, **bound.kwargs))
        finally:
            for id in link.children:
                self._cancel(id)

    def _answer(self, verb: str, subject: str) -> _Answer | None:
        for (kind, pattern), answers in self._answers.items():
            if kind == verb and (pattern == subject or fnmatchcase(subject, pattern)):
                return answers.pop(0) if len(answers) > 1 else answers[0]
        return None

    def _perform(self, verb: str, called: Message, retries: int) -> _Answer:
        module = sys.modules.get(called["module"]) or sys.modules["__main__"]
        found: Any = reduce(getattr, called["name"].split("."), module)
        function, began = getattr(found, "function", found), self._now
        for _ in range(retries + 1):
            try:
                value = (self._play if verb == "workflow" else _call)(function, called["arguments"])
            except Exception as error:
                ending = _failed("exit", **failures.described(error, str(Path.cwd())))
            else:
                ending = {"state": "succeeded", "output": value}
                break
        took, self._now = self._now - began, began  # it runs beside its caller
        return _Answer(ending | {"function": called["name"]}, took)

    def _start(self, call: Message) -> Message:
        verb, body = call["verb"], dict(call["body"])
        called, _, _ = (body.pop(name, None) for name in ("function", "key", "clean_env"))
        if called or verb == "workflow":
            subject = called["name"] if called else body["target"].get("name") or "steps"
            if verb == "call":
                JobSpec.parse(body | {"command": subject})
        elif verb == "approve":
            subject = body["prompt"]
        else:
            spec = (JobSpec if verb == "run" else ScheduledTurn).parse(body)
            said = spec.command if isinstance(spec, JobSpec) else spec.text
            subject = said if isinstance(said, str) else shlex.join(said)
        started = Started(new_id("run"), verb, subject, body, called["arguments"] if called else {})
        self.started.append(started)
        answer = self._answer("call" if verb == "workflow" else verb, subject)
        if not answer and not called:
            giver = "on_call" if verb == "workflow" else f"on_{verb}"
            raise _Stuck(f"{call['line']}: the test gives no result for {call['label']}. Give one with {giver}.")
        answer = answer or self._perform(verb, called, body.get("retries", 0))
        limit = call.get("seconds") if verb == "approve" else seconds_of(body.get("timeout"))
        if limit is not None and answer.takes > limit:
            answer = _Answer(_failed("timeout", error="It ran past its timeout."), limit)
        earlier = [*body.get("after", ()), *body.get("fetch", ()), body.get("start_from")]
        begins = max([self._now, *(self._runs[id][1] for id in earlier if id in self._runs)])
        kind = {"ask": "turn", "approve": "gate", "workflow": "workflow"}.get(verb, "job")
        session = {"session_id": body.get("session_id") or new_id("ses")} if verb == "ask" else {}
        run = {"id": started.id, "kind": kind, "created_at": datetime.now(UTC).isoformat(), **session, **answer.ending}
        if any(self._runs[id][2].get("state") != "succeeded" for id in body.get("after", ()) if id in self._runs):
            run |= _failed("dependency", error="A run that it came after did not succeed.")
        self._runs[started.id] = started, begins + answer.takes, run
        return {"id": started.id, **session}

    def _cancel(self, id: str) -> None:
        started, ends, run = self._runs[id]
        if ends > self._now:
            bare = {name: run[name] for name in ("id", "kind", "created_at")}
            self._runs[id] = started, self._now, bare | {"state": "cancelled"}
        started.state = self._runs[id][2]["state"]

    def _reaches(self, moment: float, call: Message) -> bool:
        """Skip to that moment, or to the call's timeout if that comes first."""
        deadline = inf if call.get("seconds") is None else self._now + call["seconds"]
        if min(moment, deadline) == inf:
            raise _Stuck(f"{call['line']}: it would wait for ever for {call['label']}.")
        self._now = max(self._now, min(moment, deadline))
        return moment <= deadline

    def _outcome(self, call: Message) -> Message:
        match call["verb"]:
            case "step":
                return {}
            case "sleep":
                self._reaches(inf, call)
            case "cancel":
                self._cancel(call["runs"][0])
                return {"done": True}
            case "wait" | "first":
                started, ends, run = min((self._runs[id] for id in call["runs"]), key=lambda each: each[1])
                if self._reaches(ends, call):
                    started.state = run["state"]
                    return {"id": started.id, "run": run}
            case "receive":
                named = [each for each in self._signals if each[1] == call["body"]["name"]]
                signal = min(named, key=lambda each: each[0], default=(inf, "", None))
                if self._reaches(signal[0], call):
                    self._signals.remove(signal)
                    return {"value": signal[2]}
            case _:
                return self._start(call)
        return {"timed_out": True}


class _Link:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self.children = simulation, list[str]()

    def ask(self, call: Message) -> Message:
        try:
            outcome = self._simulation._outcome(json.loads(json.dumps(call)))
        except InvalidInput as error:
            return {"refused": str(error), "type": "InvalidInput"}
        if "body" in call and "id" in outcome:
            self.children.append(outcome["id"])
        return outcome

    def reach(self, position: int) -> None:
        pass

    def abort(self, error: str) -> NoReturn:
        raise _Stuck(error)
