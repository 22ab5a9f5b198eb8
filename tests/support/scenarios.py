"""Tests that spend their time waiting for leases, run side by side.

    @scenario
    def test_a_thing(fleet, case): ...

The first such test of a module starts all that were selected, each in a thread, with the module's `fleet` and a `Case`
of its own. Each test then reports how its thread ended.
"""

import shlex
import threading
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import count

import psutil
import pytest

from support.command_line import CommandLine
from support.fleet import FINAL, TOKEN, Fleet
from support.servers import Redis
from support.waiting import until

LEAN = "".join(f"- {{id: {id}, disabled: true}}\n" for id in ("pwsh-local", "bubblewrap", "bash-sandbox"))
"""Rows that spare each start of a worker its probes."""

CONSUMERS = 4
"""Of one worker: one for each lane, and one for schedules."""

BRIEF = {"SEAMS_LEASE": "2s", "SEAMS_GRACE": "3s"}
"""For schedulers, and for the workers that are to be given up. The others keep a lease that no load can break."""

_numbers = count(1)


class Case:
    """Workers and runs that find only each other, and a folder in which commands leave marks and wait at gates."""

    def __init__(self, fleet):
        self.fleet, self.name = fleet, f"case{next(_numbers)}"
        self.labels = {"case": self.name}
        self.folder = fleet.folder / f"{self.name}-marks"
        self.folder.mkdir()
        (self.folder / "marks").touch()

    def worker(self, name="one", *flags, **environ):
        return self.fleet.worker(f"{self.name}-{name}", "--label", f"case={self.name}", *flags, **environ)

    def job(self, command, **options):
        return self.fleet.job(command, labels=self.labels, **options)

    def ask(self, *replies, **options):
        self.fleet.model.script(text := f"<{self.name} {next(_numbers)}>", *replies)
        return self.fleet.ask(text, labels=self.labels, **options)

    def mark(self, text):
        """A command that leaves a mark. The shell expands the text."""
        return f'echo "{text}" >> {shlex.quote(str(self.folder / "marks"))}'

    @property
    def marks(self):
        return (self.folder / "marks").read_text().splitlines()

    def await_marks(self, number=1):
        return until(lambda: len(self.marks) >= number and self.marks, timeout=60)

    def gate(self, name="gate"):
        """A command that waits until the gate is opened."""
        return f"until [ -e {shlex.quote(str(self.folder / name))} ]; do sleep 0.2; done"

    def open(self, name="gate"):
        (self.folder / name).touch()


def running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE


def left_by(worker):
    """Its spools and scratch folders."""
    return [*worker.home.glob("workers/*/keeper/spool/*"), *worker.home.glob("workers/*/scratch/*")]


def outlast(fleet, run, worker):
    """Restart the worker each time that it dies, until the run has ended. Returns the run and the deaths."""
    deaths = 0

    def ended():
        nonlocal deaths
        if not worker.alive:
            deaths += 1
            assert deaths < 10, "nothing stops the crashes"
            worker.start()
        return fleet.show(run)["state"] in FINAL

    until(ended, timeout=90)
    return fleet.show(run), deaths


@contextmanager
def own_fleet(case, ledger_url=None, start=True, **environ):
    """A fleet and a Redis for this case alone, by default on SQLite, and with `start` an API and a scheduler."""
    model, folder = case.fleet.model, case.folder / "fleet"
    ledger_url = ledger_url or f"sqlite:///{folder / 'ledger.db'}"
    with Redis() as broker, Fleet(folder, ledger_url, broker.url, model, LEAN, **environ) as fleet:
        case.fleet, fleet.broker = fleet, broker
        if start:
            fleet.scheduler()
            fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def command_line(fleet, case, **environ):
    """The `seams` command, as a client of the fleet."""
    return CommandLine(case.folder / "client", **{"SEAMS_URL": fleet.url, "SEAMS_TOKEN": TOKEN} | environ)


def scenario(body=None, *, each=None):
    """With `each`, one test for each of those values, which the body gets as its third argument."""
    if body is None:
        return lambda body: scenario(body, each=each)

    def test(request, fleet):
        _report(request, fleet)

    @pytest.mark.parametrize("value", each or (), ids=str)
    def test_each(request, fleet, value):
        _report(request, fleet)

    test.body = test_each.body = body
    return test_each if each else test


def _report(request, fleet):
    if not hasattr(fleet, "outcomes"):
        mine = [item for item in request.session.items if item.module is request.module]
        fleet.outcomes = {item: _begin(item, fleet) for item in mine if hasattr(item.function, "body")}
    fleet.outcomes[request.node].result()


def _begin(item, fleet):
    outcome, values = Future(), item.callspec.params.values() if hasattr(item, "callspec") else ()

    def run(case):
        try:
            outcome.set_result(item.function.body(fleet, case, *values))
        except BaseException as error:  # a skip is no Exception
            outcome.set_exception(error)

    threading.Thread(target=run, args=[Case(fleet)], daemon=True).start()
    return outcome
