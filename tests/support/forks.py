"""The `seams` command, forked from a process that has done the imports. That saves it a second or two."""

import ctypes
import json
import multiprocessing
import os
import resource
import shlex
import socket
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from tempfile import TemporaryDirectory
from unittest.mock import patch


@cache
def fork_server():
    """The first call empties `os.environ` for a moment, so it must come before a test starts threads."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preloaded"])
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):  # it does not take over `sys.path`
        forkserver.ensure_running()
    return context


def _enter(machine, clock):
    """The namespaces of the process `machine`, and a clock of `chaos/clock.c`."""
    libc = ctypes.CDLL(None, use_errno=True)
    for kind in ("net", "uts", "mnt"):
        with open(f"/proc/{machine}/ns/{kind}") as namespace:
            if libc.setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"Cannot enter {namespace.name}")
    assert not libc.follow_clock(clock.encode())


def _become(arguments, environ, files, cwd):
    from seams.cli.main import main

    os.setsid()
    if machine := environ.get("TEST_MACHINE"):
        _enter(machine, environ["TEST_CLOCK"])
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    time.tzset()
    if soft := environ.get("TEST_OPEN_FILES"):
        resource.setrlimit(resource.RLIMIT_NOFILE, (int(soft), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for descriptor, file in enumerate(files):
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT if descriptor else os.O_RDONLY
        os.dup2(file.fileno() if isinstance(file, Connection) else os.open(file, flags), descriptor)
    sys.argv, sys.stdin = ["seams", *arguments], open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = (open(each, "w", 1, closefd=False) for each in (1, 2))  # noqa: SIM115
    main()


def fork_seams(arguments, environ, files, cwd="."):
    """`files` are for stdin, stdout and stderr: paths, or descriptors in a `Connection`."""
    process = fork_server().Process(target=_become, args=(arguments, environ, files, cwd))
    process.start()
    # Or each later start would poll it, and of two threads that poll at once, one takes its exit code to be 255.
    multiprocessing.process._children.discard(process)
    return process


class _Forwarded(StreamRequestHandler):
    def handle(self):
        files = [Connection(each) for each in socket.recv_fds(self.request, 1, 3)[1]]
        arguments, environ, cwd = json.loads(self.rfile.readline())
        process = fork_seams(arguments, environ, files, cwd)
        for file in files:
            file.close()
        process.join(90)
        process.kill()
        self.wfile.write(str(process.exitcode).encode())


@contextmanager
def forking_program(path):
    """While this lasts, `path` is a program that does what `seams` does, but passes on no signal."""
    with TemporaryDirectory(dir="/tmp") as folder, ThreadingUnixStreamServer(f"{folder}/socket", _Forwarded) as server:
        forwarder = [sys.executable, "-I", "-S", str(Path(__file__).with_name("forwarder.py")), server.server_address]
        path.write_text(f'#!/bin/sh\nexec {shlex.join(forwarder)} "$@"\n')
        path.chmod(0o755)
        threading.Thread(target=server.serve_forever, args=[0.1]).start()
        try:
            yield path
        finally:
            server.shutdown()
