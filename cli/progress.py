"""A workflow's steps, as they go."""

import shutil
import sys

from seams.client import Client, streams
from seams.client.connection import Fields
from seams.client.transport import finish
from seams.domain.templates import as_text
from seams.records.runs import State, Stream
from seams.records.workflows import StepProgress

from . import foreground, terminal
from .approvals import command_for, describe

HEADINGS = "STEP KIND STATE RUNS"


def _state(step: StepProgress) -> str:
    excused = step.allow_failure and step.state is State.FAILED
    return f"{step.state}{f' ({step.reason})' if step.reason else ''}{', allowed' if excused else ''}"


def _runs(step: StepProgress) -> str:
    counts = ", ".join(f"{step.counts[state]:,} {state}" for state in State if state in step.counts)
    return "  ".join(filter(None, [step.run_id or counts, step.error]))


def row(step: StepProgress) -> list[object]:
    return [step.name, step.kind, _state(step), _runs(step)]


class _Board:
    """On stderr: a table that is drawn again in place at a terminal, and elsewhere a line for each change."""

    def __init__(self) -> None:
        self._told: dict[str, object] = {}
        self._drawn = 0

    def note(self, text: str) -> None:
        self._erase()
        terminal.note(text)

    def show(self, steps: list[StepProgress]) -> None:
        columns, lines = shutil.get_terminal_size()
        if sys.stderr.isatty() and len(steps) < lines:
            self._erase()
            width = max((len(step.name) for step in steps), default=0)
            for step in steps:
                line = terminal.harmless(f"{step.name:{width}}  {_state(step):22}  {terminal.one_line(_runs(step))}")
                sys.stderr.write(
                    terminal.paint(line[: columns - 1], terminal.COLOURS.get(step.state), sys.stderr) + "\n"
                )
            self._drawn = len(steps)
            sys.stderr.flush()
            return
        for step in steps:
            ended = sum(count for state, count in step.counts.items() if state.final)
            news = step.state, step.reason, 10 * ended // max(1, sum(step.counts.values()))
            if self._told.get(step.name, (State.WAITING, "dependency", 0)) != news:
                self._told[step.name] = news
                terminal.note(f"{step.name}: {_state(step)}  {_runs(step)}".strip())

    def _erase(self) -> None:
        if self._drawn:
            sys.stderr.write(f"\x1b[{self._drawn}F\x1b[J")
            self._drawn = 0


def follow(client: Client, run_id: str) -> Fields:
    """The workflow once it has ended. Meanwhile it says what would move a step on, where that is up to a person."""
    board, told, wait = _Board(), set[str](), None
    waited, told_why = None, False
    with foreground.detaching(run_id):
        while True:
            run, wait = finish(streams.get_run(client.connection, run_id, wait)), foreground.LOOK_SECONDS
            steps = client.steps(run_id).items
            for approval in client.approvals(run_id=run_id).items:
                if approval.id not in told:
                    told.add(approval.id)
                    board.note(f"{describe(approval)}\n  Answer with `{command_for(approval)}`, or `seams deny`.")
            for step in steps:
                if step.state is State.WAITING and step.reason in ("no-worker", "budget") and step.name not in told:
                    told.add(step.name)
                    for held in client.runs(parent_id=run_id, name=step.name, reason=step.reason, limit=1).items:
                        why = client.why(held.id)
                        board.note("\n".join([f"{step.name}: {why.summary}", *foreground.refusals(why.model_dump())]))
            if run.get("waits_at") != waited and (waited := run.get("waits_at")):
                board.note(f"It waits at {waited}.")
            if run.get("function") and not told_why:
                stuck = [] if run["reason"] not in ("no-worker", "child") else [run["id"]]
                if run["reason"] == "child":
                    stuck = [each.id for each in client.runs(parent_id=run_id, reason="no-worker", limit=1).items]
                for why in map(client.why, stuck):
                    told_why = True
                    board.note("\n".join([f"{why.run.id}: {why.summary}", *foreground.refusals(why.model_dump())]))
            board.show(steps)
            if streams.is_final(run):
                return run


def print_output(client: Client, run_id: str) -> None:
    """Each run's output, under its step's name and its item."""
    for run in reversed(client.runs(parent_id=run_id, limit=None).items):
        outputs = {stream: output for stream in Stream if (output := getattr(run, stream)) and output.bytes}
        if not (outputs or run.answer):
            continue
        item = "" if run.item is None else f": {terminal.one_line(as_text(run.item))}"
        terminal.say(f"== {run.name or run.function or run.kind}{item} ({run.id})")
        for stream, output in outputs.items():
            if output.locator and not run.unsent:
                foreground.copy_output(client.connection, run.id, stream, None, False, "stdout")
                print(end="" if output.preview.endswith("\n") else "\n", flush=True)
            else:
                terminal.say(output.preview.rstrip("\n"))
        if run.answer:
            terminal.say(run.answer.rstrip("\n"))
