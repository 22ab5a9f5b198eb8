"""The process of a task or a workflow. Its one argument is the folder that it shares with its worker."""

import atexit
import json
import os
import resource
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from seams.functions import exchange, failures, modules
from seams.functions.decorators import Declared
from seams.functions.flow import Flow
from seams.functions.replay import Message, Replay
from seams.functions.values import awaited, encoded, signature_of


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _leave(code: int) -> NoReturn:
    """Nothing is raised, so no `finally` of the user's runs."""
    _flush()
    os._exit(code)


class _Worker:
    """A workflow's link. What it printed before `stored` is in its output already, and is not printed again."""

    def __init__(self, folder: Path, stored: int) -> None:
        self._folder, self._stored = folder, stored
        self._requests, self._replies = (folder / exchange.REQUESTS).open("wb"), (folder / exchange.REPLIES).open("rb")
        self._streams = [os.dup(1), os.dup(2)] if stored else []
        if stored:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 1), os.dup2(nowhere.fileno(), 2)

    def unmute(self) -> None:
        _flush()
        for number, stream in enumerate(self._streams, 1):
            os.dup2(stream, number)
            os.close(stream)
        self._streams = []

    def reach(self, position: int) -> None:
        if position == self._stored:
            self.unmute()

    def ask(self, call: Message) -> Message:
        _flush()
        try:
            self._requests.write(json.dumps(call).encode() + b"\n")
            self._requests.flush()
            line = self._replies.readline()
        except BrokenPipeError:
            line = b""
        if not line.endswith(b"\n") or (outcome := json.loads(line)) is None:
            _leave(0)  # it is suspended, or its worker is gone
        return dict(outcome)

    def abort(self, error: str) -> NoReturn:
        self.unmute()
        print(error, file=sys.stderr)
        _report(self._folder, json.dumps({"error": error, "traceback": ""}))
        _leave(1)


def _perform(folder: Path, call: Message, worker: _Worker | None) -> Any:
    found = modules.load(Path(call["root"]), call["module"], call["name"])
    function = found.function if isinstance(found, Declared) else found
    if not worker:
        bound = (signature := signature_of(function)).load(call["arguments"])
        plain = signature.result.dump(awaited(function(*bound.args, **bound.kwargs)))
        threading._shutdown()  # type: ignore[attr-defined]  # as Python does at its end, which `_leave` skips
        return plain
    with (folder / exchange.HISTORY).open("rb") as history:
        replay = Replay(worker, map(json.loads, history), call["root"], retried=call["retried"])
        bound = (signature := signature_of(function, 1)).load_inputs(call["arguments"])
        value = function(Flow(call["run_id"], replay, call["module"]), *bound.args, **bound.kwargs)
        replay.finish()
    return signature.result.dump(value)


def _used() -> str:
    """A fork is no child of the keeper's, so the kernel does not tell the keeper this."""
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    peak = max(each.ru_maxrss for each in usages) * (1024 if sys.platform == "linux" else 1)
    return f'"peak_memory":{peak},"cpu_time":{sum(each.ru_utime + each.ru_stime for each in usages):.3f}'


def _report(folder: Path, result: str) -> None:
    """`result` is a JSON object. The worker takes a process that has left none for lost."""
    (folder / exchange.RESULT).write_text(f"{{{_used()},{result[1:]}")


def main(folder: Path) -> NoReturn:
    sys.stdout.reconfigure(line_buffering=True, encoding="utf-8")  # type: ignore[union-attr]
    call, pid = json.loads((folder / exchange.CALL).read_bytes()), os.getpid()
    sys.argv = [call["module"]]
    worker = _Worker(folder, call["stored"]) if "stored" in call else None
    try:
        result, code = f'{{"value":{encoded(_perform(folder, call, worker), "The result")}}}', 0
    except BaseException as error:
        if os.getpid() != pid:  # a fork of the user's own
            raise
        if worker:
            worker.unmute()
        failure = failures.described(error, call["root"])
        with suppress(Exception):
            print(failure["traceback"], end="", file=sys.stderr)
        result, code = json.dumps(failure), 1
    _report(folder, result)
    atexit._run_exitfuncs()
    _leave(code)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
