"""Staying with a run until it ends."""

import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from threading import Thread
from time import monotonic

from seams.client import streams
from seams.client.connection import Connection, Fields
from seams.client.transport import finish, iterate
from seams.errors import MAX_NAMED, some_of

from . import terminal

STREAMS = ("stdout", "stderr")
LOOK_SECONDS = 0.5
"""How often the state of a run that has not ended is looked at. Its end is seen at once."""

# In these an agent waits for its own doings, which its progress already shows.
_UNREMARKABLE = ("job", "child", "sleep", "approval")


def side_by_side(tasks: Sequence[Callable[[], object]]) -> None:
    """Returns when all have, or raises the first error. The threads are daemons, so that Ctrl-C ends them."""
    results: SimpleQueue[BaseException | None] = SimpleQueue()

    def report(task: Callable[[], object]) -> None:
        try:
            task()
            results.put(None)
        except BaseException as error:
            results.put(error)

    for task in tasks:
        Thread(target=report, args=(task,), daemon=True).start()
    for _ in tasks:
        if error := results.get():
            raise error


def copy_output(api: Connection, run_id: str, stream: str, attempt: int | None, follow: bool, to: str) -> None:
    for chunk in iterate(streams.output(api, run_id, stream, attempt=attempt, follow=follow)):
        terminal.write(chunk, getattr(sys, to))


def await_end(api: Connection, run_id: str, on_waiting: Callable[[Fields], None] = lambda run: None) -> Fields:
    """The run once it has ended. Meanwhile it says why the run waits, once for each reason and attempt."""
    told, since, state = None, monotonic(), None
    while not streams.is_final(run := finish(streams.get_run(api, run_id, LOOK_SECONDS))):
        if state != (state := (run["state"], run.get("reason"), run["attempt"], run.get("model_trouble"))):
            since = monotonic()
        held_up = run.get("model_trouble") or (run["state"] == "waiting" and run.get("reason") not in _UNREMARKABLE)
        if state != told and (held_up or (run["state"] == "queued" and monotonic() - since > 2)):
            why = finish(api.call("GET", f"/runs/{run['id']}/why"))
            if all(why["run"].get(name) == run.get(name) for name in ("state", "model_trouble")):
                told = state
                terminal.note("\n".join([f"{run['id']}: {why['summary']}", *refusals(why)]))
        if run["state"] in ("waiting", "running"):  # an outside agent keeps running while its approval is fresh
            on_waiting(run)
    return run


def follow_job(api: Connection, run_id: str) -> Fields:
    """The job once it has ended. Its streams are copied to ours."""
    ended: list[Fields] = []
    copies = [partial(copy_output, api, run_id, stream, 1, True, stream) for stream in STREAMS]
    side_by_side([*copies, lambda: ended.append(await_end(api, run_id))])
    return ended[0]


def refusals(why: Fields, otherwise: Sequence[str] = ()) -> list[str]:
    """A line for each worker's reason, or in a large fleet for each reason. `otherwise` is said of a capable one."""
    verdicts = sorted(why.get("workers", []), key=lambda each: not each["capable"])
    said = [(each["worker"], reason) for each in verdicts for reason in each["reasons"] or otherwise]
    if len(verdicts) <= MAX_NAMED:
        return [f"  {worker}: {reason}" for worker, reason in said]
    groups = defaultdict(list)
    for worker, reason in said:
        groups[reason].append(worker)
    lines = [f"  {some_of(workers)}: {reason}" for reason, workers in groups.items()]
    return lines[:MAX_NAMED] + [f"  and {len(lines) - MAX_NAMED:,} other reasons"] * (len(lines) > MAX_NAMED)


@contextmanager
def detaching(run_id: str) -> Iterator[None]:
    """Ctrl-C leaves the run alone."""
    try:
        yield
    except KeyboardInterrupt:
        terminal.note(f"Detached. Follow it with `seams logs -f {run_id}`, or end it with `seams cancel {run_id}`.")
        raise


def exit_code(run: Fields) -> int:
    """As a shell would report the command, with the codes of `timeout` for what is not the command's doing."""
    if run["state"] in ("succeeded", "skipped"):
        return 0
    if run["state"] == "cancelled" or run.get("reason") in ("lost", "error", "dependency"):
        return 125
    if run.get("reason") == "timeout":
        return 124
    return 128 + run["signal"] if run.get("signal") else run.get("exit_code") or 1


def epitaph(run: Fields) -> str:
    """How a run ended, in a sentence."""
    how = run["state"]
    if how == "cancelled":
        how = f"was cancelled by {run['cancelled_by']}" if run.get("cancelled_by") else "was cancelled"
    elif run["kind"] == "workflow":
        return f"{run['id']} {how}. {run.get('error') or ''}".strip()
    elif run.get("reason") == "timeout":
        how = "timed out"
    elif run.get("reason") == "exit" and run.get("signal"):
        how = f"was ended by signal {run['signal']} ({signal.strsignal(run['signal'])})"
    elif run.get("reason") == "exit":
        how = f"exited with code {run.get('exit_code')}"
    elif run.get("reason"):
        how += f" ({run['reason']})"
    return f"{run['id']} {how}" + (f": {run['error']}" if run.get("error") else ".")
