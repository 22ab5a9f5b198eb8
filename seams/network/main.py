"""The proxy's process. It stays outside the sandbox, starts that as its child, and exits as that does.

So the keeper holds it as part of the command: it outlives a worker, and ends, exactly when the command does. It listens
on a socket that was made inside the sandbox, so nothing else on the machine can use it, and the sandbox needs no route.
"""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from seams.network.proxy import Proxy

CHANNEL = 9

INSIDE = f"""
import _signal, _socket, os, sys
channel = _socket.socket(fileno={CHANNEL})
def make_sockets():
    while (family := channel.recv(1)) not in (b"", b"\\0"):
        try:
            made = _socket.socket(family[0])
        except OSError:
            channel.send(b".")
            continue
        channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, made.fileno().to_bytes(4, sys.byteorder))])
        made.close()
    return family
if not make_sockets():
    os._exit(1)
if not os.fork():
    os.setsid()
    os.closerange(0, 3)
    make_sockets()
    os._exit(0)
channel.close()
os.environ.pop("LC_CTYPE", None)
for each in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(each, _signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""
"""The sandbox's first program. It makes a socket of each family that it is sent. At a zero it becomes the command, less
the variable and the ignored signals that Python's start has added, and leaves a child to make more."""


def main() -> None:
    """Its arguments are the hosts, as one word, and the argv of a sandbox that runs `INSIDE`."""
    hosts, *argv = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel, theirs = socket.socketpair()
    with theirs:
        passed = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), CHANNEL)]
        sandbox = os.posix_spawnp(argv[0], argv, os.environ, file_actions=passed)
    asking = threading.Lock()

    def inner_socket(family: socket.AddressFamily) -> socket.socket:
        with asking:
            channel.send(bytes([family]))
            if not (files := socket.recv_fds(channel, 1, 1)[1]):
                raise ConnectionError("The sandbox gave no socket.")
        return socket.socket(fileno=files[0])

    with suppress(ConnectionError):  # the sandbox did not start, and has said why
        threading.Thread(target=Proxy(hosts.split(), inner_socket).serve, daemon=True).start()
        channel.send(b"\0")
    code = os.waitstatus_to_exitcode(os.waitpid(sandbox, 0)[1])
    os._exit(code if code >= 0 else 128 - code)
