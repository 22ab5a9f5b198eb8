"""A queued run whose route no role can read holds up no other."""

import sqlite3
from contextlib import closing

from support.fleet import Fleet
from support.servers import EmbeddedBroker

ROUTES = ['{"kind":"vm"}', '{"kind":"job","labels":["gpu"]}', '{"kind":"job","secrets":2}', "[]", "v2/job"]


def test_the_other_runs_go_on_and_why_names_the_cause(tmp_path):
    ledger = tmp_path / "ledger.db"
    with EmbeddedBroker() as broker, Fleet(tmp_path, f"sqlite:///{ledger}", broker.url) as fleet:
        fleet.api(), fleet.scheduler()
        left = [fleet.job("true") for _ in ROUTES]
        with closing(sqlite3.connect(ledger, timeout=30)) as database, database:
            for route, run in zip(ROUTES, left, strict=True):
                database.execute("UPDATE runs SET route = ? WHERE id = ?", [route, run["id"]])
        sound = fleet.job("true")
        fleet.worker()
        assert fleet.finish(sound)["state"] == "succeeded"
        assert fleet.http.get(f"{fleet.url}/metrics").is_success
        for run in left:
            fleet.reach(run, "waiting", "no-worker")
            assert "newer release" in fleet.get(f"/runs/{run['id']}/why")["summary"]
            assert fleet.post(f"/runs/{run['id']}/cancel")["state"] == "cancelled"
        assert "Traceback" not in fleet.logs()
