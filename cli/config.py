"""The home's settings, and the plugin tree that a worker would get."""

import json as jsonlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import click
from dotenv import set_key, unset_key
from pydantic import ValidationError

from seams.client import local
from seams.errors import InvalidInput, SeamsError, explain
from seams.records.fleet import PluginFacts, WorkerFacts
from seams.runtime import atomic_files
from seams.runtime.home import Home
from seams.runtime.settings import PREFIX, Settings

from . import control, flags, terminal
from .terminal import examples

_SETTINGS = [name for name in Settings.model_fields if name not in ("home", "environ")]
_FOR_WORKERS = ("SEAMS_MODEL", "SEAMS_SANDBOX", "SEAMS_SECRET_", "SEAMS_DISK_FLOOR")
_SCHEMES = {
    "url": ("http://", "https://"),
    "model_url": ("http://", "https://"),
    "ledger_url": ("sqlite:///", "postgresql://", "postgres://", "postgresql+psycopg://"),
    "broker_url": ("redis://", "rediss://", "redis+socket://"),
    "spill_url": ("/", "file://", "s3://"),
}


@click.group(epilog=examples("seams config set sandbox read-only", "seams config show"))
def config() -> None:
    """Change settings, and see what a worker is made of."""


@config.command(
    "set",
    epilog=examples(
        "seams config set model=qwen3 model-url=http://localhost:11434/v1",
        "seams config set model-protocol=openai-responses    # for a gateway; or openai, or anthropic",
        "seams config set SEAMS_SANDBOX read-only",
        "seams config set model-key=      # unsets it",
    ),
)
@click.argument("words", metavar="KEY VALUE | KEY=VALUE...", nargs=-1, required=True)
def set_(words: tuple[str, ...]) -> None:
    """Save settings in the home's .env, and restart what uses them.

    KEY is a setting, with or without SEAMS_, or in capitals any variable that seams.yml reads. If the local service
    cannot start with the new values, the old ones are put back.
    """
    home, changes = Home.find().create(), _changes(words)
    before = home.env_file.read_bytes() if home.env_file.exists() else b""
    _write(home, before, changes)
    told = f"Saved {', '.join(changes)} in {home.env_file}."
    if local.find(home) and changes.keys() != {"SEAMS_URL"}:
        everything = not all(name.startswith(_FOR_WORKERS) for name in changes)
        try:
            control.restart(home, everything=everything, changed=changes)
        except SeamsError as error:
            _write(home, before, {})
            with suppress(SeamsError, OSError):
                control.restart(home, everything=everything, changed=[])
            raise SeamsError(f"Nothing was changed, since the service cannot start with that. {error}") from None
        told += f" Restarted the {'service' if everything else 'local workers'}."
    terminal.say(told)
    for name, value in changes.items():
        if os.environ.get(name, value) not in (value, ""):
            terminal.note(f"This shell has another {name}, which wins in whatever it starts. Unset it.")


def _changes(words: Sequence[str]) -> dict[str, str]:
    if len(words) == 2 and "=" not in words[0]:
        words = ["=".join(words)]
    if not all("=" in word for word in words):
        raise InvalidInput("Give KEY VALUE, or pairs of KEY=VALUE. An empty value unsets a key.")
    changes = {}
    for key, _, value in (word.partition("=") for word in words):
        name = _variable(key)
        changes[name] = _checked(name, local.anchored(name, value.strip()))
    return changes


def _variable(key: str) -> str:
    field = key.lower().replace("-", "_").removeprefix(PREFIX.lower())
    if field in _SETTINGS:
        return PREFIX + field.upper()
    if field == "home" and key != "HOME":
        raise InvalidInput("SEAMS_HOME says where the settings are, so it can be set only in the environment.")
    if re.fullmatch(r"SEAMS_SECRET_\w+|(?!SEAMS_)[A-Z_][A-Z0-9_]*", key, re.ASCII):
        return key
    known = [name.replace("_", "-") for name in _SETTINGS]
    raise InvalidInput(
        f"{key!r:.60} is not a setting.{terminal.suggestion(field, known)} They are: {', '.join(known)}."
    )


def _checked(name: str, value: str) -> str:
    field = name.removeprefix(PREFIX).lower()
    if not (value and name.startswith(PREFIX) and field in _SETTINGS):
        return value
    if not value.startswith(_SCHEMES.get(field, "")):
        raise InvalidInput(f"{name} must begin with {' or '.join(_SCHEMES[field])}")
    if field == "config" and not os.path.isfile(value):
        raise InvalidInput(f"{name}: there is no file {value}.")
    try:
        Settings.model_validate({"home": Home.find(), field: value})
    except ValidationError as error:
        raise InvalidInput(f"{name}: {explain(error).partition(': ')[2]}") from None
    return value


def _write(home: Home, before: bytes, changes: dict[str, str]) -> None:
    """All the changes or none, with the file's other lines and comments kept."""
    with tempfile.TemporaryDirectory(dir=home.path) as folder:
        draft = Path(folder, "env")
        draft.touch(mode=0o600)
        draft.write_bytes(before.removeprefix(b"\xef\xbb\xbf"))
        try:
            for name, value in changes.items():
                set_key(draft, name, value)
                if not value:
                    unset_key(draft, name)
        except UnicodeError:
            raise InvalidInput(f"{home.env_file} or a value is not UTF-8 text. Save it as UTF-8.") from None
        with atomic_files.replacing(home.env_file.resolve()) as file:
            file.write(draft.read_bytes())


@config.command(epilog=examples("seams config show", "seams config show --patch gpu.yml --json"))
@flags.patches
@click.option("--json", is_flag=True, help="Print the facts that the worker would publish.")
def show(patches: tuple[str, ...], json: bool) -> None:
    """Print the plugin tree of a worker started here, and what is pending and why."""
    settings = Settings.load()
    settings.home.create()
    facts: WorkerFacts = import_module("seams.workers.inspection").describe(settings, [Path(each) for each in patches])
    if json:
        terminal.as_json(facts)
        return
    terminal.say(f"# {settings.composition}{'' if settings.composition.exists() else ' (no such file: the defaults)'}")
    terminal.say("\n".join(_tree(facts.plugins)))
    print()
    shells = [
        [each.name, each.shell, each.world, each.sandbox_mode, each.unavailable or "ok"] for each in facts.providers
    ]
    terminal.table("PROVIDER SHELL WORLD SANDBOX STATE", shells)
    for agent in facts.agents:
        print()
        fields = {"agent": agent.name, "model": agent.model, "sandbox": agent.sandbox, "tools": ", ".join(agent.tools)}
        terminal.details(fields | {"unavailable": agent.unavailable})


def _tree(plugins: Sequence[PluginFacts], indent: str = "") -> Iterator[str]:
    for each in plugins:
        name = indent + each.id + (f" ({each.plugin})" if each.plugin != each.id else "")
        state = f"{each.status}: {' '.join(each.reason.splitlines())}" if each.reason else each.status
        settings = jsonlib.dumps(each.config, ensure_ascii=False) if each.config else ""
        yield f"{name:34} {state}  {settings}".rstrip()
        yield from _tree(each.children, indent + "  ")
