"""Leases, deadlines and schedules go by the database's clock, whatever that of a role's machine says."""

import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from seams.workers.jobs import booted_since
from sqlalchemy import event

from seams.ledger import Ledger

true_time = time.time


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.mark.parametrize("off", [-300, 300])
def test_a_wrong_clock_is_corrected_also_by_a_slow_answer(url, monkeypatch, off):
    monkeypatch.setattr(time, "time", lambda: true_time() + off)
    with closing(Ledger(url)) as ledger:
        event.listen(ledger._engine, "after_cursor_execute", lambda *_: time.sleep(0.3))
        assert ledger.read(lambda tx: tx.now) == pytest.approx(true_time(), abs=60)


@pytest.mark.parametrize("off", [-300, 300])
def test_a_clock_that_is_set_between_two_transactions_changes_nothing(url, monkeypatch, off):
    with closing(Ledger(url)) as ledger:
        ledger.read(lambda tx: tx.now)
        monkeypatch.setattr(time, "time", lambda: true_time() + off)
        assert ledger.now() == pytest.approx(true_time(), abs=60)


@pytest.mark.parametrize(("off", "claimed_ago", "booted"), [(-300, 120, True), (300, 5, False)])
def test_a_machine_with_a_wrong_clock_knows_if_it_has_booted_since_a_claim(url, monkeypatch, off, claimed_ago, booted):
    """If it has, a missing spool does not prove that the job never began."""
    monkeypatch.setattr(time, "time", lambda: true_time() + off)
    monkeypatch.setattr(psutil, "boot_time", lambda: time.time() - 60)
    with closing(Ledger(url)) as ledger:
        run = SimpleNamespace(claimed_at=ledger.read(lambda tx: tx.now) - claimed_ago)
        assert booted_since(ledger, run) is booted
