"""A whole service for a module's tests to share, on each kind of ledger."""

from contextlib import ExitStack, contextmanager

import pytest

from support.fleet import Fleet
from support.model import ScriptedModel
from support.servers import EmbeddedBroker, Redis

on_both_ledgers = pytest.fixture(scope="module", params=["sqlite", "postgres"])


@contextmanager
def service(request, folder, **options):
    """An API and a scheduler, on SQLite with the embedded broker or on PostgreSQL with Redis."""
    with ExitStack() as stack:
        kind = "sqlite" if getattr(request, "param", "sqlite") == "sqlite" else "postgres"
        folder.mkdir(exist_ok=True)
        ledger = request.getfixturevalue("new_ledger")(kind, folder)
        broker = stack.enter_context(EmbeddedBroker() if kind == "sqlite" else Redis())
        fleet = stack.enter_context(Fleet(folder, ledger, broker.url, **options))
        fleet.scheduler()
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


@contextmanager
def with_one_worker(request, tmp_path_factory, **options):
    """A `service` with a worker, and a scripted model as its `model`."""
    with ScriptedModel() as model, service(request, tmp_path_factory.mktemp("fleet"), model=model, **options) as fleet:
        fleet.worker()
        yield fleet
