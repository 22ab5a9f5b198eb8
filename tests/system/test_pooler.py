"""A fleet behind PgBouncer in transaction mode, with no setting of its own for that."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import psycopg
import pytest
from sqlalchemy import text
from support.fleet import Fleet
from support.model import ScriptedModel, call
from support.servers import PgBouncer

from seams.errors import Unavailable
from seams.ledger import Ledger, establish


@pytest.fixture(scope="module")
def pooler(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


def test_jobs_turns_and_workflows_run_and_a_busy_worker_has_four_connections(pooler, redis_server, tmp_path):
    with ScriptedModel() as model, Fleet(tmp_path, pooler.new_database(), redis_server.url, model) as fleet:
        model.script("steps", *[call("bash", command="seq 9999")] * 3, "Done")
        fleet.scheduler(), fleet.api()
        worker = psutil.Process(fleet.worker().pid)
        steps = {"each": {"run": "true", "for_each": list(range(40))}, "then": {"run": "true", "after": ["each"]}}
        with ThreadPoolExecutor(8) as pool:
            runs = [*pool.map(fleet.ask, ["steps"] * 8), *pool.map(fleet.job, ["seq 9999"] * 60)]
        assert {fleet.finish(run)["state"] for run in [*runs, fleet.post("/workflows", steps=steps)]} == {"succeeded"}
        # A role closes no connection that it has opened, so this is the most that it has had.
        assert 2 <= sum(each.raddr[1:] == (pooler.port,) for each in worker.net_connections()) <= 4
        assert "Traceback" not in fleet.logs() and "unavailable" not in fleet.logs(), fleet.logs()


def test_a_transaction_has_its_timeouts_and_leaves_none_to_the_poolers_other_clients(pooler):
    url, locked, done = pooler.new_database(), threading.Event(), threading.Event()

    def stop_with_a_lock(tx):
        establish(tx, "it", "first")
        locked.set()
        done.wait(30)

    with closing(Ledger(url, lease=1)) as ledger, ThreadPoolExecutor() as pool:
        ledger.migrate()
        assert ledger.write(lambda tx: tx(text("SHOW lock_timeout")).scalar()) == "750ms"
        stopped = pool.submit(ledger.write, stop_with_a_lock)
        locked.wait(30)
        assert ledger.write(establish, "it", "second") == "second"
        done.set()
        with pytest.raises(Unavailable):
            stopped.result()
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
        assert {other.execute("SHOW lock_timeout").fetchone() for _ in range(10)} == {("0",)}
