"""A private authority, and servers that speak only TLS."""

import shutil
import socket
import subprocess
from contextlib import suppress

from support.servers import Postgres, Redis, Server, free_port, program


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.file, self._key = self._make("authority", "-addext", "keyUsage=critical,keyCertSign")

    def _make(self, name, *flags):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = [program("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-subj", f"/CN={name} of {self.folder.name}", "-days", "2", "-out", certificate, "-keyout", key]
        subprocess.run([*command, *files, *flags], check=True, capture_output=True)
        return certificate, key

    def issue(self, names="IP:127.0.0.1"):
        """A server's certificate and its key."""
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        return self._make("server", "-CA", self.file, "-CAkey", self._key, *extensions)


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


class TlsPostgres(Postgres):
    def __init__(self, pair):
        super().__init__()
        data = self.folder / "data"
        for file in pair:
            shutil.chown(shutil.copy(file, data), data.stat().st_uid)
        (data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")

    def command(self):
        return [*super().command(), "--ssl=on"]

    def new_database(self):
        return f"{super().new_database()}?sslmode=verify-full"


class TlsRedis(Redis):
    def __init__(self, pair):
        super().__init__()
        self._pair, self.url = pair, self.url.replace("redis:", "rediss:")

    def command(self):
        files = ["--tls-cert-file", self._pair[0], "--tls-key-file", self._pair[1], "--tls-auth-clients", "no"]
        return [*super().command(), "--port", "0", "--tls-port", str(self.port), *files]

    def ready(self):
        return _listens(self.port)


class TlsFront(Server):
    """Ends TLS before a server that speaks none."""

    def __init__(self, pair, behind):
        self.program = program("socat")
        super().__init__()
        self._pair, self._behind, self.port = pair, behind, free_port()

    def command(self):
        listen = f"OPENSSL-LISTEN:{self.port},bind=127.0.0.1,fork,reuseaddr,nodelay,verify=0"
        return [self.program, f"{listen},cert={self._pair[0]},key={self._pair[1]}", f"TCP:127.0.0.1:{self._behind}"]

    def ready(self):
        return _listens(self.port)
