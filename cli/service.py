"""The whole service on one machine."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import click

from seams.client import Client, local
from seams.client.connection import Connection
from seams.client.local import DEFAULT_PORT
from seams.client.transport import BlockingTransport, finish
from seams.errors import SeamsError
from seams.records.fleet import PluginFacts
from seams.runtime.home import Home
from seams.runtime.settings import PREFIX, Settings

from . import clients, control, disk, flags, terminal
from .terminal import examples


@click.command(epilog=examples("seams up", "seams up --detach --workers 2 --port 8000"))
@click.option("--workers", type=click.IntRange(0, 64), default=1, show_default=True, help="Worker processes.")
@click.option("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, show_default=True, help="If it is free.")
@click.option("-d", "--detach", is_flag=True, help="Return once it is ready, and leave it running.")
def up(workers: int, port: int, detach: bool) -> None:
    """Start the whole service on this machine."""
    home = Home.find()
    settings = Settings.load(home)

    def announce(url: str) -> None:
        if port and not url.endswith(f":{port}"):
            terminal.note(f"Port {port} is taken, so the service listens on another.")
        stop = "`seams down`" if detach else "Ctrl-C"
        terminal.say(f"Seams is up at {url}, with {terminal.count(workers, 'worker')}. {stop} stops it.")
        terminal.say(f"Its logs are in {home.logs}.")
        if settings.url:
            terminal.note("SEAMS_URL is set, so commands go there and not to this service.")
        with suppress(SeamsError), Client(url, patience=0) as client:
            if not _to_journal():
                terminal.say(f"The console: {client.console_link()}")
                terminal.say("That link signs in once. `seams console` prints another.")
            for worker in client.workers().items[:1]:
                for plugin in _failed(worker.plugins):
                    terminal.note(f"The plugin {plugin.id} failed: {plugin.reason}")

    service, started = local.start(home, workers=workers, port=port) if detach else (local.find(home), False)
    if service and started:
        announce(service.url)
    elif service:
        terminal.note(f"The service is already up at {service.url}. To change it, run `seams down` first.")
        sys.exit(0 if detach else 1)
    else:
        from .supervisor import Supervisor

        environ = local.service_environment(home)
        os.environ.clear()
        os.environ.update(environ)
        os.chdir(home.create().path)
        Supervisor(home, workers).run(port, announce)
        terminal.note("Stopped. Jobs that were running go on, and the next `seams up` adopts them.")


def _to_journal() -> bool:
    """Others can read systemd's journal, so no link that signs in goes there."""
    out = os.fstat(1)
    return os.environ.get("JOURNAL_STREAM") == f"{out.st_dev}:{out.st_ino}"


def _failed(plugins: Sequence[PluginFacts]) -> Iterator[PluginFacts]:
    for plugin in plugins:
        yield from [plugin] if plugin.status == "failed" else _failed(plugin.children)


@click.command(epilog=examples("seams down"))
def down() -> None:
    """Stop the local service. Running jobs go on."""
    home = Home.find()
    if not (service := local.find(home)):
        terminal.note(f"No service is running in {home.path}.")
        return
    jobs = 0
    with suppress(SeamsError):
        api = Connection(BlockingTransport, service.url, patience=0, answer_seconds=2)
        jobs = sum(worker["jobs"] for worker in finish(api.call("GET", "/workers?limit=500"))["items"])
    control.stop(home, service)
    left = f" It left {terminal.count(jobs, 'job')} running, for the next `seams up` to adopt." if jobs else ""
    terminal.say(f"The service is stopped.{left}")


@click.command(epilog=examples("seams status", "seams status --json"))
@flags.json
def status(json: bool) -> None:
    """Say whether the service runs, how busy it is, and the disk that it uses."""
    client = clients.client()
    found, api = client.status(disk=True), client.connection
    if json:
        terminal.as_json(found)
        return
    service = None if api.url else local.find(api.home)
    terminal.details(
        {
            "service": f"{service.url} (local, process {service.pid})" if service else api.url,
            "version": found.version,
            "home": service and api.home.path,
            "ledger": found.ledger,
            "broker": found.broker + ("" if found.broker_reachable else " (unreachable)"),
            "spill": found.spill,
            "workers": found.workers,
            "schedulers": found.schedulers,
            "runs": ", ".join(f"{found.runs.get(state, 0):,} {state}" for state in ("running", "queued", "waiting")),
            "disk": ", ".join(disk.in_use(found.disk, api.home if service else None)),
        }
    )


@click.command(epilog=examples("seams doctor", "seams doctor --patch gpu.yml"))
@flags.patches
def doctor(patches: tuple[str, ...]) -> None:
    """Check the service, and all that a worker here needs."""
    settings = Settings.load()
    settings.home.create()
    findings = _service_findings(settings)
    known = [PREFIX + name.upper() for name in Settings.model_fields]
    for name in settings.home.saved_settings():
        if name.startswith(PREFIX) and not name.startswith(f"{PREFIX}SECRET_") and name not in known:
            findings.append((".env", False, f"{name} is no setting.{terminal.suggestion(name, known)}"))
    # A machine that only talks to a fleet has no ledger or broker of its own to check.
    if not settings.url or settings.ledger_url or patches:
        findings.append(("disk", *disk.room(settings.home.path, settings.disk_floor)))
        try:
            findings += import_module("seams.workers.inspection").check(settings, [Path(patch) for patch in patches])
        except OSError as error:
            findings.append(("worker", False, f"It could not start here: {error}."))
    width = max(len(subject) for subject, _, _ in findings)
    for subject, ok, detail in findings:
        verdict = terminal.paint("ok  " if ok else "FAIL", "green" if ok else "red", sys.stdout)
        print(verdict, terminal.harmless(f"{subject:{width}}  {detail}"))
    sys.exit(0 if all(ok for _, ok, _ in findings) else 1)


def _service_findings(settings: Settings) -> list[tuple[str, bool, str]]:
    service = None if settings.url else local.find(settings.home)
    if not (url := settings.url or (service and service.url)):
        return [("service", True, "not running; the first command that submits work starts it")]
    try:
        with Client(url, patience=0) as client:
            found, workers = client.status(), client.workers().items
    except SeamsError as error:
        return [("service", False, str(error))]
    parts = f"{terminal.count(found.workers, 'worker')} and {terminal.count(found.schedulers, 'scheduler')}"
    broker = "" if found.broker_reachable else "; it cannot reach its broker"
    findings = [("service", bool(found.workers and found.schedulers and not broker), f"{url}, with {parts}{broker}")]
    # The other checks read the files as they are now. A running worker has them as they were at its start.
    for worker in workers:
        for plugin in _failed(worker.plugins):
            told = f"the plugin {plugin.id} failed at its start. Mend that, and restart the worker. {plugin.reason}"
            findings.append((f"worker {worker.name}", False, told))
    return findings
