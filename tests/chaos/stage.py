"""The fleet that the faults are aimed at, and a caller who outlasts them."""

import random
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from support.fleet import Fleet
from support.model import ScriptedModel
from support.proxy import CommitProxy
from support.scenarios import LEAN
from support.servers import Postgres, Redis, free_port

LEASE = 2
GRACE = 60
"""Longer than any fault, so that no job has an excuse for being lost."""
SLOTS = 8
PATIENCE = 90

COMPOSITION = f"""
- {{id: default, config: {{tools: [bash, sleep, job_output, subagent]}}}}
- {{id: careful, plugin: agent, config: {{approve: [bash]}}}}
- {{id: policy, plugin: '{Path(__file__).with_name("policy.py")}'}}
"""


class Stage(ExitStack):
    """PostgreSQL, Redis, two APIs, two schedulers and three workers, each role with a home of its own.

    The workers share a volume, so that any of them can take over any turn.
    The first of each role reaches the ledger through a proxy that can lose the answer to a COMMIT.
    """

    def __init__(self, folder, composition=""):
        super().__init__()
        self.folder, self.marks, self._composition = folder, folder / "marks", LEAN + COMPOSITION + composition

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        self.postgres, self.redis, self.model = map(self.enter_context, (Postgres(), Redis(), ScriptedModel()))
        self.ledger_url = self.postgres.new_database()
        self.proxy = self.enter_context(CommitProxy(self.ledger_url))
        times = {"SEAMS_LEASE": str(LEASE), "SEAMS_GRACE": str(GRACE)}
        fleet = Fleet(self.folder, self.ledger_url, self.redis.url, self.model, self._composition, **times)
        self.fleet, self.ports = self.enter_context(fleet), [free_port(), fleet.port]
        self.marks.touch()
        ways = [{"SEAMS_LEDGER_URL": self.proxy.url}, {}, {}]
        (volume := self.folder / "volume").mkdir()
        flags = ("--job-slots", SLOTS, "--turn-slots", SLOTS, "--volume", f"shared={volume}")
        self.apis = [fleet.api(f"api-{n}", port, wait=False, **ways[n]) for n, port in enumerate(self.ports)]
        self.schedulers = [fleet.scheduler(f"scheduler-{n}", **ways[n]) for n in range(2)]
        self.workers = [fleet.worker(f"worker-{n}", *flags, wait=False, **ways[n]) for n in range(3)]
        for port in self.ports:
            fleet.await_api(port)
        for worker in self.workers:
            fleet.await_worker(worker)

    def call(self, method, path, key=None, **options):
        """Ask either API until one answers, as a client behind a load balancer would."""
        deadline, headers = time.monotonic() + PATIENCE, {"Idempotency-Key": key} if key else {}
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{random.choice(self.ports)}/api/v1{path}"
                response = self.fleet.http.request(method, url, headers=headers, timeout=3, **options)
                if response.status_code != 503:
                    assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
                    return response.json()
            time.sleep(0.1)
        raise TimeoutError(f"No API answered {method} {path} for {PATIENCE} s")

    def open_runs(self):
        return sum(self.call("GET", "/status")["runs"].values())
