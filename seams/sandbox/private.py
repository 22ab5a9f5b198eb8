"""The paths through which a command could read the service's credentials or act as the service."""

import os
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from seams.runtime.host import Host


def private_paths(host: Host) -> set[Path]:
    """Free of symlinks. Not all of them exist."""
    settings, home = host.settings, host.settings.home
    paths = [home.path, home.env_file, home.secrets, host.state, settings.composition, *host.patches]
    if (home.path / "sockets").exists():
        paths.append(home.broker_socket.parent)
    ledger, broker, spill = urlsplit(settings.ledger), urlsplit(settings.broker_url or ""), urlsplit(settings.spill)
    if ledger.scheme.startswith("sqlite"):
        database = settings.ledger.partition(":///")[2].partition("?")[0]
        paths += [Path(database + suffix) for suffix in ("", "-wal", "-shm", "-journal") if database]
    for folder in [*parse_qs(ledger.query).get("host", []), unquote(ledger.netloc.rpartition("@")[2])]:
        if folder.startswith("/"):
            paths += Path(folder.partition(":")[0]).glob(".s.PGSQL.*")
    if broker.scheme.endswith(("socket", "unix")):
        paths.append(Path(unquote(broker.path)))
    if spill.scheme in ("", "file"):
        paths.append(Path(unquote(spill.path) if spill.scheme else settings.spill).expanduser())
    return {Path(os.path.realpath(path)) for path in paths}
