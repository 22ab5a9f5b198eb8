"""A warm Python, from which the processes of functions are forked. It never loads a user's code. Linux only.

The keeper starts a small shell, the *proxy*, as it starts any job. The proxy writes its process id to this server's
pipe. The fork then takes on the proxy's variables, folder, output and mark, so that to the keeper it is a part of that
job, and the proxy ends as the fork did. The server exits when its worker has closed the pipe and no fork is left.
"""

import gc
import os
import resource
import select
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from seams.functions import exchange

RLIMIT_LOCKS = 10
"""It carries the keeper's mark."""

# The proxy holds both ends of the status pipe until the server has it open. If the server dies before it has said
# `forked`, nothing has run, and the proxy becomes the process itself. It outlasts a TERM, since the keeper would take
# the job for ended. The fork takes its output from 5 and 6, since 1 and 2 lead elsewhere during a redirection.
_PROXY = """trap : TERM INT HUP
exec 3<>{status} 4<{status} 5>&1 6>&2
echo $$ {name} 1<>{pipe}
until read -r -t 1 -u 4; do
    kill -0 {server} 2>/dev/null || read -t 0 -u 4 || exec {cold} 3>&- 4<&- 5>&- 6>&-
done
exec 3>&-
until read -r -u 4 code; do (($? > 128)) || exit 125; done
((code < 0)) || exit $code
trap - TERM INT HUP; ulimit -c 0; kill $code $$; exit $((128 - code))"""


def proxy(pipe: Path, server: int, folder: Path, cold: Sequence[str]) -> str:
    """The proxy's script. `folder` lies beside `pipe`, and `cold` starts the process without a server."""
    words = {"status": folder / exchange.STATUS, "name": folder.name, "pipe": pipe, "server": server}
    return _PROXY.format(cold=shlex.join(cold), **{name: shlex.quote(str(each)) for name, each in words.items()})


def _become(proxy: int, present: dict[bytes, bytes]) -> None:
    os.setsid()
    resource.setrlimit(RLIMIT_LOCKS, resource.prlimit(proxy, RLIMIT_LOCKS))
    for number, theirs in ((1, 5), (2, 6)):
        os.dup2(stream := os.open(f"/proc/{proxy}/fd/{theirs}", os.O_WRONLY), number)
        os.close(stream)
    os.chdir(f"/proc/{proxy}/cwd")
    with open(f"/proc/{proxy}/environ", "rb") as file:
        wanted = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
    for name in present.keys() - wanted.keys():
        del os.environb[name]
    os.environb.update(wanted.items() - present.items())
    time.tzset()


def _warm_up() -> None:
    """What most files import, and what pydantic builds on first use, would otherwise cost each fork its time."""
    from seams import Client  # noqa: F401
    from seams.functions import process, values  # noqa: F401
    from seams.records.runs import Run

    for hint in (*values.PLAIN, list[str]):
        value = values.Value("", hint)
        with suppress(ValueError):
            value.load(value.dump(None))
    Run.model_rebuild()
    gc.collect()
    gc.freeze()


def serve(pipe: Path) -> tuple[int, Path] | None:
    """Returns in each fork, with its proxy and its folder, and with None in the server when that is done."""
    requests, (woken, wake) = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    print(os.getpid(), flush=True)
    forks, unread, watched = dict[int, int](), b"", [woken, requests]
    while True:
        with suppress(BlockingIOError):
            if requests in watched:
                if not (data := os.read(requests, 1 << 16)):
                    watched.remove(requests)
                unread += data
        *lines, unread = unread.split(b"\n")
        for proxy, name in map(bytes.split, lines):
            folder = pipe.parent / name.decode()
            try:
                os.write(status := os.open(folder / exchange.STATUS, os.O_WRONLY | os.O_NONBLOCK), b"forked\n")
            except OSError:
                continue  # the proxy has been killed
            try:
                pid = os.fork()
            except OSError:
                os.close(status)
                continue
            if not pid:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (requests, woken, wake, *forks.values()):
                    os.close(each)
                return int(proxy), folder
            forks[pid] = status
        while forks and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with suppress(OSError):
                os.write(forks[ended[0]], b"%d\n" % os.waitstatus_to_exitcode(ended[1]))
            os.close(forks.pop(ended[0]))
        if not forks and requests not in watched:
            return None
        if woken in select.select(watched, [], [])[0]:
            os.read(woken, 4096)


if __name__ == "__main__":
    variables = dict(os.environb)
    _warm_up()
    if forked := serve(Path(sys.argv[1])):
        from seams.functions.process import main

        _become(forked[0], variables)
        main(forked[1])
