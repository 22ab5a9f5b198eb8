"""Other worlds for a shell to reach: an SSH server on loopback, and a container image made of this host's programs."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.servers import Server, free_port, program

PROGRAMS = "bash cat chmod env grep head ls mkdir mktemp printf rm seq sleep tail touch wc yes"


class Sshd(Server):
    """`config` is that of a bash-ssh row which reaches it."""

    def __init__(self):
        self.program = program("sshd", "/usr/sbin")
        keygen = program("ssh-keygen")
        super().__init__()
        self.port = free_port()
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        for key in ("host", "user"):
            subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", self.folder / key], check=True)
        (self.folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {(self.folder / 'host.pub').read_text()}")
        self.config = {
            "host": "127.0.0.1",
            "port": self.port,
            "user": getpass.getuser(),
            "identity": str(self.folder / "user"),
            "known_hosts": str(self.folder / "known_hosts"),
            "root": str(self.folder / "workspaces"),
            "options": ["KexAlgorithms=curve25519-sha256"],
        }

    def command(self):
        settings = [
            f"ListenAddress=127.0.0.1:{self.port}",
            f"HostKey={self.folder}/host",
            f"AuthorizedKeysFile={self.folder}/user.pub",
            f"SetEnv=HOME={self.folder}",
            *("StrictModes=no", "PidFile=none", "PasswordAuthentication=no", "MaxStartups=100", "PermitUserRC=no"),
        ]
        return [self.program, "-D", "-e", "-f", os.devnull, *(f"-o{each}" for each in settings)]

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
            return connection.recv(4) == b"SSH-"


@contextmanager
def container_image():
    """The config of a bash-container row, on a Podman store of its own."""
    engine = [program("podman"), "--runtime", program("runc", "/usr/sbin"), "--storage-driver", "vfs"]
    paths = [shutil.which(name) for name in PROGRAMS.split()]
    libraries = set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *paths], text=True)))
    with tempfile.TemporaryDirectory(prefix="seams-test-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        engine += ["--cgroup-manager", "cgroupfs", "--events-backend", "none"]
        engine += ["--root", f"{folder}/store", "--runroot", f"{folder}/run"]
        if (tried := subprocess.run([*engine, "images"], capture_output=True, text=True)).returncode:
            pytest.skip(f"podman does not work for this user: {tried.stderr.strip()}")
        with tarfile.open(f"{folder}/image.tar", "w", dereference=True) as image:
            for path in paths:
                image.add(path, f"usr/bin/{Path(path).name}")
            for path in libraries:
                image.add(path)
            image.add("/tmp", recursive=False)
        command = [
            *engine,
            "import",
            "--quiet",
            "--change",
            "ENV PATH=/usr/bin",
            f"{folder}/image.tar",
            "localhost/seams-test",
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        try:
            options = ["--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024"]
            yield {"image": "localhost/seams-test", "engine": engine, "options": options}
        finally:
            for removal in (["rm", "--all", "--force", "--time=0"], ["rmi", "--all", "--force"]):
                subprocess.run([*engine, *removal], capture_output=True)


def need_nested_sandboxes():
    sandbox = [program("bwrap"), "--unshare-user", "--dev-bind", "/", "/"]
    if subprocess.run([*sandbox, *sandbox, "true"], capture_output=True).returncode:
        pytest.skip("needs a bubblewrap that can run inside itself")
