"""Real servers on loopback. Each keeps its port and its data across `restart`, and is a context manager."""

import atexit
import json
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import httpx
import psutil
import pytest

from support.waiting import until


def program(name, *folders):
    """Its path, from the PATH or else from `folders`. Skips the test if it is missing."""
    path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    return shutil.which(name, path=path) or pytest.skip(f"{name} is not installed")


def _own_ports():
    share, shares = os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:], os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)
    ports = range(15_000 + int(share), 32_000, int(shares))
    return cycle(random.SystemRandom().sample(ports, len(ports)))


_PORTS = _own_ports()


def free_port():
    """No other test of this run is given it, nor does an outgoing connection take it while its server is down."""
    for port in islice(_PORTS, 1000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("No free port on loopback")


class Server:
    stop_signal = signal.SIGKILL

    def __init__(self):
        # Not under pytest's tmp_path, which is closed to other users and too deep for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="seams-test-", dir="/tmp"))
        self.process = None
        self.options = {}

    def command(self):
        raise NotImplementedError

    def ready(self):
        raise NotImplementedError

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=self.folder, **self.options
            )
        until(lambda: self.process.poll() is not None or self.ready(), timeout=60)
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-3000:]}")
        return self

    def stop(self):
        """At once, as in a crash."""
        if self.process:
            self.resume()
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def pause(self):
        """It then neither answers nor refuses."""
        self._signal_all(signal.SIGSTOP)

    def resume(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        if self.process.poll() is None:
            self.process.send_signal(number)
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.send_signal(number)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error):
        self.close()


class _SpeaksRedis(Server):
    def _ask(self, command):
        with socket.socket(socket.AF_UNIX if isinstance(self.address, str) else socket.AF_INET) as connection:
            connection.settimeout(10)
            connection.connect(self.address)
            connection.sendall(f"*1\r\n${len(command)}\r\n{command}\r\n".encode())
            return connection.recv(100)

    def ready(self):
        with suppress(OSError):
            return b"PONG" in self._ask("PING")

    def flush(self):
        assert b"OK" in self._ask("FLUSHALL")


class Redis(_SpeaksRedis):
    """It saves nothing, so a restart empties it."""

    def __init__(self):
        self.program = program("redis-server")
        super().__init__()
        self.port = free_port()
        self.address = ("127.0.0.1", self.port)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.options = {"env": {"LC_ALL": "C"}}

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "no"]


class EmbeddedBroker(_SpeaksRedis):
    """The broker of `seams up`. By default it is the one that a machine with no Redis gets."""

    def __init__(self, *, use_installed_redis=False):
        super().__init__()
        self.address = str(self.folder / "broker.sock")
        self.url = f"redis+socket://{self.address}"
        self.options = {} if use_installed_redis else {"env": os.environ | {"PATH": str(self.folder)}}

    def command(self):
        return [sys.executable, "-m", "seams.broker.embedded", self.address]


class Postgres(Server):
    stop_signal = signal.SIGQUIT
    _template, _lock = None, threading.Lock()

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = Path(program("postgres", *debian)).resolve().parent
        super().__init__()
        self.port = free_port()
        self.options = {"env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with Postgres._lock:
            Postgres._template = Postgres._template or self._make_template()
        subprocess.run(["cp", "-Rp", Postgres._template, "data"], cwd=self.folder, check=True, **self.options)

    def _make_template(self):
        """A copy takes a tenth of the time that initdb does."""
        folder = tempfile.mkdtemp(prefix="seams-test-", dir="/tmp")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.chown(folder, self.folder.stat().st_uid, -1)
        create = [self.programs / "initdb", "-D", folder, "-U", "seams", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.options)
        return folder

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "max_connections=500"]
        return [self.programs / "postgres", "-D", "data", "-p", str(self.port), *(f"--{each}" for each in settings)]

    def _url(self, database):
        return f"postgresql://seams@127.0.0.1:{self.port}/{database}"

    def ready(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres"), connect_timeout=5):
            return True

    def new_database(self, like="template1"):
        """The URL of an empty database, or of a copy of the one at the URL `like`."""
        import psycopg

        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return self._url(name)


class PgBouncer(Server):
    """In transaction mode, with so few connections to the server that its clients keep getting another."""

    def __init__(self, postgres):
        self.program = program("pgbouncer", Path("/usr/sbin"))
        super().__init__()
        self.postgres, self.port, self.options = postgres, free_port(), postgres.options
        os.chown(self.folder, postgres.folder.stat().st_uid, -1)
        (self.folder / "users").write_text('"seams" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users\nadmin_users = seams\n"
            "pool_mode = transaction\ndefault_pool_size = 5\nserver_round_robin = 1\nmax_client_conn = 5000\n"
        )

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def new_database(self):
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class S3(Server):
    """SeaweedFS, with one bucket. `environ` holds what a client needs beside `url`. A restart takes up to 30 s."""

    def __init__(self):
        self.program = program("weed")
        super().__init__()
        parts = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
        self.ports = {part: free_port() for part in parts}
        self.bucket = "seams"
        self.url = f"s3://{self.bucket}/spills"
        self.environ = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "seams",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }
        key = {"accessKey": "seams", "secretKey": self.environ["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "seams", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.options = {"env": {"HOME": str(self.folder)}}

    def command(self):
        settings = self.ports | {
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.electionTimeout": "300ms",
            "master.heartbeatInterval": "50ms",
            "master.raftHashicorp": "true",
            "volume.max": 64,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        return [self.program, "server", *(f"-{name}={value}" for name, value in settings.items())]

    def stop(self):
        super().stop()
        for part, port in self.ports.items():
            Path(f"/tmp/seaweedfs-{part.split('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def ready(self):
        """A write through the filer makes the bucket, and succeeds only once there is a volume to hold it."""
        master, volume, filer, s3 = (f"127.0.0.1:{port}" for part, port in self.ports.items() if "grpc" not in part)
        with suppress(httpx.TransportError), httpx.Client(trust_env=False, verify=False, timeout=20) as http:
            return (
                volume in http.get(f"http://{master}/dir/status").text
                and http.get(f"http://{s3}/status").is_success
                and http.put(f"http://{filer}/buckets/{self.bucket}/ready", content=b"ready").is_success
            )
