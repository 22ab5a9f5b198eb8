"""Machines as namespaces, each with a cable, a disk, a name and a clock of its own. It needs root.

This process first moves to a new network namespace, where the servers are too, so nothing here can touch the real
machine's network. No namespace has a name: each goes with its last process, and its cable and rules with it.
"""

import ctypes
import os
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from support.forks import fork_server
from support.servers import program

CLONE_NEWNET = 0x40000000


def _run(script, *prefix):
    subprocess.run([*prefix, "sh", "-ec", script], check=True, stdin=subprocess.DEVNULL)


@cache
def isolate():
    """Before any thread or role is started, since those would stay behind."""
    for name in ("ip", "nft", "nsenter", "unshare", "cc"):
        program(name)
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "Several machines need root, to make namespaces")
    _run("ip link set lo up")
    folder = tempfile.TemporaryDirectory(prefix="seams-clock-")
    library = f"{folder.name}/clock.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("clock.c")], check=True)
    with patch.dict(os.environ, LD_PRELOAD=library):
        fork_server()
    return folder


class Clock:
    def __init__(self, path):
        self.path, self.name = path, path.stem
        path.write_bytes(bytes(8))

    def set(self, seconds_off):
        with self.path.open("r+b") as file:
            file.write(struct.pack("q", seconds_off))


class Machine:
    """It has no loopback: 127.0.0.1 is at the far end of its cable, where the tests' servers listen."""

    def __init__(self, name, number, folder, others):
        """Its disk is `folder / name`. Those of the `others` it sees as empty, and cannot write."""
        isolate()
        self.name, self.address, self._cable = name, f"10.0.{number}.2", f"cable{number}"
        self.clock = Clock(folder / f"{name}.clock")
        self.ports, self.dropped = {}, 0
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            raise RuntimeError(f"The namespaces of {name} could not be made")
        self._inside = ("nsenter", f"--target={self._holder.pid}", "--net", "--mount", "--uts")
        self.environ = {"TEST_MACHINE": str(self._holder.pid), "TEST_CLOCK": str(self.clock.path)}
        _run(f"""
            ip link add name {self._cable} type veth peer name eth0 netns {self._holder.pid}
            ip address add 10.0.{number}.1/24 dev {self._cable}
            echo 1 > /proc/sys/net/ipv4/conf/{self._cable}/route_localnet
            ip link set {self._cable} up
        """)
        setup = f"""
            echo {name} > /proc/sys/kernel/hostname
            ip address add {self.address}/24 dev eth0
            echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet
            ip link set eth0 up
            ip route add 127.0.0.1 via 10.0.{number}.1 src {self.address}
        """
        _run(setup + "\n".join(f"mount -t tmpfs -o ro none '{folder / other}'" for other in others), *self._inside)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    @contextmanager
    def dropping(self, *, sent=True, received=True, server=None, percent=100):
        """Packets vanish as they arrive at either end, so their sender is told nothing. `server` is in `ports`."""
        ends = [((), self._cable, "dport")] * sent + [(self._inside, "eth0", "sport")] * received
        table = f"table ip {self._cable}"
        for where, interface, side in ends:
            only = f"tcp {side} {self.ports[server]}" if server else ""
            share = f"numgen random mod 100 < {percent}" if percent < 100 else ""
            chain = f"type filter hook input priority 0; iifname {interface} {only} {share} counter drop;"
            _run(f"nft '{table} {{ chain cut {{ {chain} }}; }}'", *where)
        try:
            yield
        finally:
            for where, *_ in ends:
                listed = subprocess.check_output([*where, "sh", "-ec", f"nft list {table}; nft delete {table}"])
                self.dropped += int(listed.split(b"counter packets ")[1].split()[0])
