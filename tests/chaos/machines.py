"""The stages on which faults outlast the grace: several machines, and one machine with SQLite."""

import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from support.servers import S3, Postgres, Redis

from chaos import faults, network
from chaos.faults import SHORT_GRACE
from chaos.stage import ROLES, Stage


class DurablePostgres(Postgres):
    def command(self):
        return [*super().command(), "--fsync=on", "--hba_file=hba.conf"]

    def start(self):
        (self.folder / "hba.conf").write_text("host all all 127.0.0.1/32 trust\nhost all all 10.0.0.0/16 trust\n")
        return super().start()


class OpenRedis(Redis):
    def command(self):
        return [*super().command(), "--protected-mode", "no"]


class Machines(Stage):
    """Each role has a machine, whose clock is minutes off. They share PostgreSQL, Redis and S3, and no disk."""

    grace, faults = SHORT_GRACE, faults.OF_MACHINES
    _postgres, _redis = DurablePostgres, OpenRedis

    def _start(self):
        network.isolate()
        for name in ROLES:
            (self.folder / name).mkdir(parents=True)
        self._machines = {
            name: self.enter_context(network.Machine(name, number, self.folder, set(ROLES) - {name}))
            for number, name in enumerate(ROLES)
        }
        self.machines = list(self._machines.values())
        self.worker_machines = [self._machines[name] for name in ROLES if name.startswith("worker")]
        self.clocks = [machine.clock for machine in self.machines]
        for number, clock in enumerate(self.clocks):
            clock.set((-1) ** number * (120 + 60 * number))
        super()._start()
        for machine in self.machines:
            machine.ports = self._ports(machine)

    def _servers(self):
        self.s3 = self.enter_context(S3())
        return super()._servers() | self.s3.environ | {"SEAMS_SPILL_URL": self.s3.url}

    def _environ(self, name):
        return super()._environ(name) | self._machines[name].environ

    def _address(self, name):
        return self._machines[name].address

    def _volume(self):
        return ()

    def _ports(self, machine):
        """At which it finds each server."""
        ledger = urlsplit(self._environ(machine.name).get("SEAMS_LEDGER_URL", self.ledger_url))
        return {"PostgreSQL": ledger.port, "Redis": self.redis.port, "S3": self.s3.ports["s3.port"]}

    def figures(self):
        return super().figures() | {"packets dropped": sum(machine.dropped for machine in self.machines)}


class SQLite(Stage):
    """All roles are on one machine, and open one file."""

    grace, faults = SHORT_GRACE, faults.OF_SQLITE

    def _servers(self):
        self.file = self.folder / "ledger.db"
        self.ledger_url = f"sqlite:///{self.file}"
        return {}

    def _environ(self, name):
        return {}

    def ledger(self):
        return closing(sqlite3.connect(self.file, timeout=60))

    def figures(self):
        return {}
