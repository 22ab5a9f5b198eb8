"""`seams api`. Any number may run, since they keep no state of their own."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
import uvloop

from seams import composition, role
from seams.broker.listener import Listener
from seams.broker.publisher import channel_name
from seams.errors import InvalidInput
from seams.ledger import artifacts
from seams.records.notices import Channel
from seams.runtime import open_files, tls
from seams.runtime.settings import Settings
from seams.runtime.supervision import end_all, supervised
from seams.spill.providers.ledger import LedgerSpill
from seams.spill.read_ahead import ReadAhead
from seams.spill.stores import check_shared_if_reachable, open_store

from .app import make_app
from .backend import Backend
from .extensions import mounted

log = logging.getLogger(__name__)

OPEN_FILES = 65_536
"""Each client that waits or follows is one."""
FEW_FILES = 4096


def serve(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = 7326,
    fd: int | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
) -> None:
    """`fd` is a socket that listens already."""
    tls.check_both(tls_cert, tls_key)
    if tls_cert and tls_key:
        tls.check_pair(tls_cert, tls_key)
    rows = composition.load(settings, role="api")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family) if fd is None else socket.socket(fileno=fd)
    except (OSError, OverflowError) as error:
        raise InvalidInput(f"Cannot listen on {host}:{port}: {error}. Choose another with --host and --port.") from None
    with listening, role.observed(settings, "api", rows.keys):
        if (files := open_files.raise_limit(OPEN_FILES)) < FEW_FILES:
            log.warning("The API may open only %s files, and each client takes one. Raise its hard limit.", files)
        uvloop.run(_serve(settings, rows, listening, tls_cert, tls_key))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the role has its own handlers


async def _serve(
    settings: Settings, rows: composition.Composition, listening: socket.socket, cert: Path | None, key: Path | None
) -> None:
    stopping, store = role.stop_on_signal(), open_store(settings)
    listener = Listener(settings.broker, *map(channel_name, (Channel.RUN, Channel.OUTPUT)))
    with role.open_ledger(settings) as (ledger, _):
        ahead = ReadAhead()
        backend = Backend(settings, ledger, listener, store, LedgerSpill(ledger, store, ahead=ahead), ahead)
        config = uvicorn.Config(
            app := make_app(backend),
            ssl_certfile=cert,
            ssl_keyfile=key,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=75,
            # Streams and long polls never end by themselves, and their clients resume where they broke off.
            timeout_graceful_shutdown=1,
        )
        app.state.own_trust = tls.pinned_to(cert) if cert else None
        server = _Server(config)
        listening_task = asyncio.create_task(supervised("The listener", listener.run))
        serving = asyncio.create_task(server.serve([listening]))
        serving.add_done_callback(lambda _: stopping.set())  # a process that serves nothing must not seem alive
        try:
            if await role.migrate(ledger, stopping):
                await ledger.insist(artifacts.serve_snapshots)
                await check_shared_if_reachable(ledger, store)
                async with mounted(rows, app, backend):
                    role.settle()
                    backend.ready = True
                    log.info("The API listens on %s:%s", *listening.getsockname()[:2])
                    await stopping.wait()
        finally:
            logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
            server.should_exit = True
            await end_all(listening_task)
            await asyncio.wait([serving])
        serving.result()
