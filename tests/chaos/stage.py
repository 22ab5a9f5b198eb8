"""The fleet that the faults are aimed at, and a caller who outlasts them."""

import random
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psycopg
from support.fleet import Fleet
from support.model import ScriptedModel
from support.proxy import CommitProxy
from support.scenarios import LEAN
from support.servers import Postgres, Redis, free_port
from support.waiting import until

from chaos import faults
from chaos.faults import LEASE

SLOTS = 8
PATIENCE = 180
ROLES = ("api-0", "api-1", "scheduler-0", "scheduler-1", "worker-0", "worker-1", "worker-2")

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

    grace, faults = 60, faults.OF_PROCESSES
    """This grace is longer than any of these faults, so that no job has an excuse for being lost."""
    _postgres, _redis = Postgres, Redis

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
        self.redis, self.model = map(self.enter_context, (self._redis(), ScriptedModel()))
        settings = self._servers() | {"SEAMS_LEASE": str(LEASE), "SEAMS_GRACE": str(self.grace)}
        fleet = Fleet(self.folder, self.ledger_url, self.redis.url, self.model, self._composition, **settings)
        self.fleet, self.urls, self.apis = self.enter_context(fleet), [], []
        self.marks.touch()
        for name in ROLES[:2]:
            host, port = self._address(name), free_port()
            self.apis.append(fleet.start(name, "api", "--host", host, "--port", port, **self._environ(name)))
            self.urls.append(f"http://{host}:{port}")
        fleet.url, fleet.http.base_url = self.urls[1], f"{self.urls[1]}/api/v1"
        flags = ("--job-slots", SLOTS, "--turn-slots", SLOTS, *self._volume())
        self.schedulers = [fleet.scheduler(name, **self._environ(name)) for name in ROLES[2:4]]
        self.workers = [fleet.worker(name, *flags, wait=False, **self._environ(name)) for name in ROLES[4:]]
        self.await_apis()
        for worker in self.workers:
            fleet.await_worker(worker)

    def _servers(self):
        """Starts those that stages differ in, and returns any further settings."""
        self.postgres = self.enter_context(self._postgres())
        self.ledger_url = self.postgres.new_database()
        self.proxy = self.enter_context(CommitProxy(self.ledger_url))
        return {}

    def _environ(self, name):
        return {"SEAMS_LEDGER_URL": self.proxy.url} if name.endswith("-0") else {}

    def _address(self, name):
        return "127.0.0.1"

    def _volume(self):
        (volume := self.folder / "volume").mkdir()
        return "--volume", f"shared={volume}"

    def ledger(self):
        return psycopg.connect(self.ledger_url)

    def figures(self):
        return {"answers to commits lost": self.proxy.lost}

    def await_apis(self):
        def ready():
            with suppress(httpx.TransportError):
                return all(self.fleet.http.get(f"{url}/readyz").is_success for url in self.urls)

        until(ready, timeout=90)

    def call(self, method, path, key=None, **options):
        """Ask either API until one answers, as a client behind a load balancer would."""
        deadline, headers = time.monotonic() + PATIENCE, {"Idempotency-Key": key} if key else {}
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                url = f"{random.choice(self.urls)}/api/v1{path}"
                response = self.fleet.http.request(method, url, headers=headers, timeout=3, **options)
                if response.status_code != 503:
                    assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
                    return response.json()
            time.sleep(0.1)
        raise TimeoutError(f"No API answered {method} {path} for {PATIENCE} s")

    def open_runs(self):
        return sum(self.call("GET", "/status")["runs"].values())
