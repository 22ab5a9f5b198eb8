"""`seams service`: systemd units for the local service and for a fleet's roles."""

import os
import pwd
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click

from seams.client import local
from seams.errors import InvalidInput, NotFound, SeamsError
from seams.runtime import tls
from seams.runtime.home import Home

from . import control, terminal
from .main import seams
from .terminal import examples

ROLES = ("up", "api", "scheduler", "worker")
_HEADER = "# Written by `seams service install`."
_SERVERS = ("SEAMS_LEDGER_URL", "SEAMS_BROKER_URL", "SEAMS_SPILL_URL")

_UNIT = """{header}
[Unit]
Description=Seams {what}
{network}StartLimitIntervalSec=0

[Service]
Type=exec
{account}Environment={home} {path}
WorkingDirectory={folder}
ExecStart={command}
Restart={restart}
RestartSec=2
TimeoutStopSec=45
{jobs}
[Install]
WantedBy={target}
"""
_JOBS = """# The keeper and its jobs outlive a restart, and a job that runs out of memory ends alone.
KillMode=process
OOMPolicy=continue
LimitNOFILE=65536:524288
"""

_scope = click.option("--system/--user", default=None, help="Whose systemd. [default: the system's, for root]")


@click.group(epilog=examples("seams service install", "seams service install worker --name build-1"))
def service() -> None:
    """Have systemd run the local service, or one role."""


@service.command(
    context_settings={"ignore_unknown_options": True},
    epilog=examples(
        "seams service install --print",
        "seams service install up --workers 2",
        "sudo seams service install --run-as seams api --host 0.0.0.0",
    ),
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[up|api|scheduler|worker] [ITS FLAGS]...")
@click.option("--print", "only_print", is_flag=True, help="Print the unit, and change nothing.")
@click.option("--run-as", metavar="USER", help="The account of a system unit. [default: yours]")
@_scope
@click.pass_context
def install(
    ctx: click.Context, command: tuple[str, ...], only_print: bool, run_as: str | None, system: bool | None
) -> None:
    """Write a unit, start it, and have it start at boot."""
    role, *flags = command if command and not command[0].startswith("-") else ("up", *command)
    system = bool(run_as) or os.geteuid() == 0 if system is None else system
    if run_as and not system:
        raise click.UsageError("--run-as needs a system unit. Leave out --user.")
    options = _options(ctx, role, flags)
    name, account = _unit_name(role, options.get("name")), _account(run_as)
    own = account.pw_uid == os.geteuid() or os.environ.get("SEAMS_HOME")
    home = Home.find() if own else Home(Path(account.pw_dir, ".local/share/seams"))
    has_paths = any(options.get(each) for each in ("patches", "volume", "tls_cert"))
    text = _UNIT.format(
        header=_HEADER,
        what="service" if role == "up" else role,
        network="Wants=network-online.target\nAfter=network-online.target\n" * system,
        account=f"User={account.pw_name}\n" * system,
        home=_quoted(f"SEAMS_HOME={home.path}"),
        path=_quoted(f"PATH={os.environ.get('PATH', os.defpath)}"),
        folder=_escaped(os.getcwd()) if has_paths else "/",
        command=" ".join(
            _quoted(word).replace("$", "$$") for word in (sys.executable, "-P", "-m", "seams.cli", role, *flags)
        ),
        restart="on-failure" if role == "up" else "always",  # `seams down` stops the local service for good
        jobs=_JOBS * (role in ("up", "worker")),
        target="multi-user.target" if system else "default.target",
    )
    _check_settings(home, strict=not only_print)
    if only_print:
        print(text, end="")
        return
    file = _unit_file(name, system)
    _systemctl(system, "show-environment")  # before anything is written
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    _systemctl(system, "daemon-reload")
    _systemctl(system, "enable", name)
    if role == "up" and (running := local.find(home)):
        control.stop(home, running)
    _systemctl(system, "restart", name)
    terminal.say(f"Installed and started {file}. `journalctl {'' if system else '--user '}-u {name}` shows its log.")
    if not system and _run("loginctl", "enable-linger", account.pw_name):
        terminal.note(f"It runs only while you are logged in, until `sudo loginctl enable-linger {account.pw_name}`.")


@service.command(epilog=examples("seams service uninstall", "seams service uninstall worker --name build-1"))
@click.argument("role", type=click.Choice(ROLES), default="up")
@click.option("--name", help="The worker's, if it was installed with one.")
@_scope
def uninstall(role: str, name: str | None, system: bool | None) -> None:
    """Stop a unit and remove it. The home stays, and running jobs go on."""
    system = os.geteuid() == 0 if system is None else system
    if not (file := _unit_file(_unit_name(role, name), system)).exists():
        others = ", ".join(sorted(each.name for each in file.parent.glob("seams*.service")))
        raise NotFound(f"There is no {file}." + (f" Beside it: {others}." if others else ""))
    _systemctl(system, "disable", "--now", file.name)
    file.unlink()
    _systemctl(system, "daemon-reload")
    terminal.say(f"Stopped and removed {file}.")


def _options(ctx: click.Context, role: str, flags: list[str]) -> dict[str, object]:
    """A wrong flag is refused here, and not at each start of the unit."""
    if role not in ROLES or not (command := seams.get_command(ctx, role)):
        raise click.UsageError(f"{role!r} is none of {', '.join(ROLES)}.{terminal.suggestion(role, ROLES)}")
    options = command.make_context(role, list(flags), parent=ctx.find_root()).params
    if options.get("detach"):
        raise click.UsageError("systemd keeps it in the background. Leave out --detach.")
    tls.check_both(options.get("tls_cert"), options.get("tls_key"))
    if options.get("job_user"):
        _account(options["job_user"])
    return options


def _account(name: str | None) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name) if name else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise InvalidInput(f"There is no user {name or os.geteuid()!r}. Make one with useradd.") from None


def _unit_name(role: str, worker: object) -> str:
    if worker and not re.fullmatch(r"\w[\w.-]{0,99}", str(worker), re.ASCII):
        raise InvalidInput(f"{worker!r} cannot name a worker. Use up to 100 letters, digits, '_', '.' and '-'.")
    return "seams.service" if role == "up" else f"seams-{role}{f'-{worker}' if worker else ''}.service"


def _unit_file(name: str, system: bool) -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    file = (Path("/etc/systemd/system") if system else config / "systemd/user") / name
    if file.exists() and not file.read_bytes().startswith(_HEADER.encode()):
        raise SeamsError(f"Seams did not write {file}, and leaves it alone. Remove it first.")
    return file


def _escaped(text: str) -> str:
    if not text.isprintable():
        raise InvalidInput(f"A unit cannot hold {text!r}, which has a control character.")
    return text.replace("%", "%%")


def _quoted(word: str) -> str:
    word = _escaped(word)
    return word if re.fullmatch(r"[\w/.,:=+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _check_settings(home: Home, *, strict: bool) -> None:
    """Anyone can read a unit, so it holds no setting. Without its servers, a role would start on others."""
    saved = home.saved_settings()
    unsaved = [
        name
        for name, value in sorted(os.environ.items())
        if name.startswith(("SEAMS_", "AWS_")) and name != "SEAMS_HOME" and value and saved.get(name) != value
    ]
    message = f"The unit will not see these variables of your shell: {', '.join(unsaved)}. Put them in {home.env_file}."
    if strict and set(unsaved) & set(_SERVERS):
        raise InvalidInput(message)
    if unsaved:
        terminal.note(message)


def _run(*command: str) -> str | None:
    """What went wrong, if anything did."""
    if not shutil.which(command[0]):
        return f"{command[0]} is not installed"
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    return " ".join(done.stderr.split()).rstrip(".") or f"exit code {done.returncode}" if done.returncode else None


def _systemctl(system: bool, *arguments: str) -> None:
    if problem := _run("systemctl", *([] if system else ["--user"]), "--no-ask-password", *arguments):
        raise SeamsError(f"systemd cannot be used: {problem}. With --print, `seams service install` shows the unit.")
