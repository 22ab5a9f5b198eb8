"""Named fault points, at which a test makes a process crash.

`SEAMS_CRASH_AT=POINT:MARKER` kills the process at POINT, unless the file MARKER exists, which it creates first: so the
crash happens once, whichever process gets there. `POINT#3` is the third time that one process gets there without a
marker. Each transition of the ledger has the points `before-NAME` and `after-NAME`, on either side of its commit.
"""

import os
import signal
from itertools import count
from pathlib import Path

_passes = count(1)


def fault_point(name: str) -> None:
    where, _, marker = os.environ.get("SEAMS_CRASH_AT", "").partition(":")
    point, _, number = where.partition("#")
    if name == point and not os.path.exists(marker) and next(_passes) >= int(number or 1):
        try:
            Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)
