"""A primary with a synchronous standby, and a load under which one takes over from the other."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import psycopg

from seams import Client
from support.fleet import TOKEN
from support.servers import Postgres
from support.waiting import until


def ask(server, statement):
    with psycopg.connect(server._url("postgres"), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Standby(Postgres):
    def __init__(self, primary):
        super().__init__()
        self._primary = primary
        shutil.rmtree(self.folder / "data")
        copy = [self.programs / "pg_basebackup", "-d", primary._url("postgres"), "-D", "data", "-RN", "-c", "fast"]
        subprocess.run(copy, cwd=self.folder, check=True, **self.options)

    def start(self):
        super().start()
        ask(self._primary, "ALTER SYSTEM SET synchronous_standby_names = '*'")
        ask(self._primary, "SELECT pg_reload_conf()")
        until(lambda: ask(self._primary, "SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        return self

    def promote(self):
        assert ask(self, "SELECT pg_promote()") == [(True,)]


class Load:
    """Clients that submit without a pause. Each job notes its number in a file."""

    def __init__(self, fleet, clients=3):
        self._fleet, self._marks, self._numbers = fleet, fleet.folder / "marks", count()
        self.accepted, self._over = {}, False
        self._threads = ThreadPoolExecutor(clients)
        self._clients = [self._threads.submit(self._submit) for _ in range(clients)]

    def _submit(self):
        with Client(self._fleet.url, TOKEN) as client:
            while not self._over and (number := next(self._numbers)) < 50_000:
                self.accepted[number] = client.run(f"echo {number} >> {self._marks}").id

    def go_on(self, jobs):
        """Until as many more have been accepted."""
        goal = len(self.accepted) + jobs
        until(lambda: len(self.accepted) >= goal or any(each.done() for each in self._clients), timeout=100)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._over = True
        self._threads.shutdown()
        for each in self._clients:
            each.result()

    def check(self):
        """Each job that was accepted has run once, no other has, and no role has exited."""
        fleet = self._fleet
        with suppress(TimeoutError):
            until(lambda: not any(fleet.get("/status")["runs"].get(each) for each in ("queued", "running")), timeout=90)
        states = {run["id"]: run["state"] for run in fleet.everything("/runs")}
        assert states == dict.fromkeys(self.accepted.values(), "succeeded"), fleet.logs()
        assert sorted(map(int, self._marks.read_text().split())) == sorted(self.accepted)
        assert all(role.alive for role in fleet.roles) and "Traceback" not in fleet.logs(), fleet.logs()
