"""The `seams` command, forked from a process that has done the imports. That saves it a second or two."""

import multiprocessing
import os
import sys
import time
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch


@cache
def fork_server():
    """The first call empties `os.environ` for a moment, so it must come before a test starts threads."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.preloaded"])
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):  # it does not take over `sys.path`
        forkserver.ensure_running()
    return context


def _become(arguments, environ, files, cwd):
    from seams.cli.main import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    time.tzset()
    for descriptor, file in enumerate(files):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT if descriptor else os.O_RDONLY), descriptor)
    sys.argv, sys.stdin = ["seams", *arguments], open(0, closefd=False)  # noqa: SIM115
    main()


def fork_seams(arguments, environ, files, cwd="."):
    """`files` are for stdin, stdout and stderr."""
    process = fork_server().Process(target=_become, args=(arguments, environ, files, cwd))
    process.start()
    return process
