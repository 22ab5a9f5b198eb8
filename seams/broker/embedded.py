"""The embedded broker, on a socket that only its user can reach: `python -m seams.broker.embedded SOCKET`."""

import os
import shutil
import sys
from pathlib import Path


def serve(socket: Path) -> None:
    """Become Redis or Valkey if one is on the PATH, and otherwise serve fakeredis."""
    os.umask(0o077)
    socket.unlink(missing_ok=True)
    if program := shutil.which("redis-server") or shutil.which("valkey-server"):
        listen = ["--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "700"]
        forget = ["--save", "", "--appendonly", "no", "--dir", str(socket.parent)]
        # Redis refuses to start under a locale that is not installed.
        os.execve(program, [program, *listen, *forget], os.environ | {"LC_ALL": "C"})
    from seams.broker import standin

    standin.serve(socket)


if __name__ == "__main__":
    serve(Path(sys.argv[1]).absolute())
