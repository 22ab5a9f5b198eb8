"""Named fault points, at which a test makes a process crash.

`SEAMS_CRASH_AT=POINT:MARKER` kills the process at POINT, unless the file MARKER exists, which it creates first: so the
crash happens once, whichever process gets there. Each transition of the ledger has the points `before-NAME` and
`after-NAME`, on either side of its commit.
"""

import os
import signal
from pathlib import Path


def fault_point(name: str) -> None:
    point, _, marker = os.environ.get("SEAMS_CRASH_AT", "").partition(":")
    if name == point:
        try:
            Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)
