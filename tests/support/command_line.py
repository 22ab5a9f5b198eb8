"""The `seams` command as a user runs it: real processes, in a home of their own."""

import json
import os
import pty
import select
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from support.forks import fork_seams
from support.waiting import until

SEAMS = [sys.executable, "-P", "-m", "seams.cli"]


class CommandLine:
    """A context manager that leaves no process behind."""

    def __init__(self, folder, **environ):
        self.home, self.folder = folder / "home", folder / "work"
        self.folder.mkdir(parents=True)
        self.environ = os.environ | {"SEAMS_HOME": str(self.home), "TZ": "UTC", "PYTHONDONTWRITEBYTECODE": ""} | environ

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self("down", code=None)
        for process in self.processes():
            with suppress(psutil.Error):
                for each in [*process.children(recursive=True), process]:
                    each.kill()

    def __call__(self, *arguments, code=0, input="", env=None, cwd=None, text=True):
        """The finished process, which must have exited with `code` and printed no traceback."""
        done = self._run([*map(str, arguments)], input.encode(), cwd or self.folder, self.environ | (env or {}))
        if text:
            done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert code in (None, done.returncode), f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr}"
        assert "Traceback" not in str(done.stderr) and "Unexpected" not in str(done.stderr), done.stderr
        return done

    def _run(self, arguments, input, cwd, environ):
        return subprocess.run([*SEAMS, *arguments], input=input, capture_output=True, cwd=cwd, env=environ, timeout=90)

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def id(self, *arguments):
        """Of a command that prints only an id."""
        [printed] = self(*arguments).stdout.splitlines()
        return printed

    @contextmanager
    def start(self, *arguments, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        with subprocess.Popen([*SEAMS, *arguments], cwd=self.folder, env=self.environ, text=True, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def at_a_terminal(self, *arguments):
        ours, theirs = pty.openpty()
        try:
            with self.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs) as process:
                yield Terminal(process, ours)
        finally:
            os.close(ours)
            os.close(theirs)

    def service(self):
        """The supervisor's `pid` and the API's `url`."""
        return json.loads((self.home / "service.json").read_text())

    def processes(self):
        """Those that were started with this home, which only this test knows."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("SEAMS_HOME") == str(self.home):
                    found.append(process)
        return found


class ForkedCommandLine(CommandLine):
    """For tests that call many commands, and are not about how one starts."""

    def up(self):
        """Start the service, without the imports that `up --detach` does afresh. Returns what it said."""
        log = self.folder.parent / "up.log"
        log.touch()
        process = fork_seams(["up", "--port", "0"], self.environ, [os.devnull, log, log], self.folder)
        until(lambda: "That link signs in" in log.read_text() or not process.is_alive(), timeout=90)
        assert process.is_alive(), log.read_text()
        return log.read_text()

    def _run(self, arguments, input, cwd, environ):
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            files[0].write_bytes(input)
            process = fork_seams(arguments, environ, files, cwd)
            process.join(90)
            process.kill()
            return subprocess.CompletedProcess(arguments, process.exitcode, *(each.read_bytes() for each in files[1:]))


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self.screen = ""
        self._descriptor = descriptor

    def _read(self):
        while select.select([self._descriptor], [], [], 0)[0]:
            self.screen += os.read(self._descriptor, 65536).decode(errors="replace")
        return self.screen

    def expect(self, text):
        with suppress(TimeoutError):
            until(lambda: text in self._read())
        assert text in self.screen

    def type(self, line):
        os.write(self._descriptor, f"{line}\n".encode())
