"""The public names, as sets of lines. `bin/snapshot` adds today's to the files in `tests/interface/`."""

import dataclasses
import inspect
from enum import Enum
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import click
from pydantic import BaseModel
from seams.api.app import make_app
from seams.cli.main import seams as root

import seams
from seams.composition.builtin import BUILTIN
from seams.runtime.settings import Settings

FOLDER = Path(__file__).parents[1] / "interface"
FOR_PLUGINS = ["seams.composition.trial", "seams.records.messages", "seams.shell.executor"]
"""What `seams new` builds on, beside the definitions."""
PROSE = {"description", "summary", "title", "examples"}


def _flattened(value, path, named=False):
    """`named` is for a mapping whose keys are the names of fields, of which `description` may be one."""
    if isinstance(value, dict):
        if value.get("additionalProperties") is False:  # a request, which a new required field would break
            yield f"{path} needs {sorted(value.get('required', []))}"
        for key, inner in value.items():
            if named or key not in PROSE:
                yield from _flattened(inner, f"{path} {key}", not named and key == "properties")
    elif isinstance(value, list):
        for inner in value:
            yield from _flattened(inner, f"{path} {inner['name']}" if path.endswith("parameters") else path)
    else:
        yield f"{path} = {value}".replace("#/components/schemas/", "")


def http():
    document = make_app(Mock()).openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            operation["responses"] = {code: each for code, each in operation["responses"].items() if code < "4"}
            yield from _flattened(operation, f"{method.upper()} {path}")
    for name, schema in document["components"]["schemas"].items():
        yield from _flattened(schema, name)


def commands(command=root, path="seams"):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def command_line():
    for path, command in commands():
        yield path
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for place, each in enumerate(arguments, 1):
            yield f"{path}: argument {place}{' repeats' * (each.nargs < 0)}{' is needed' * each.required}"
        for each in command.params:
            if isinstance(each, click.Option) and not each.hidden:
                kind = "flag" if each.is_flag else "value"
                for flag in each.opts + each.secondary_opts:
                    yield f"{path} {flag}: {kind}{' repeats' * each.multiple}{' is needed' * each.required}"
    yield from (f"SEAMS_{name.upper()}" for name in Settings.model_fields if name != "environ")
    yield from (f"plugin {name}" for name in BUILTIN)


def _parameters(function, path):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        where = f" at {place}" if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) else ""
        needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if each.name not in ("self", "cls"):
            yield f"{path}({each.name}){where}{' is needed' * needed}"


def _described(value, path):
    yield path
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from _parameters(value, path)
    elif inspect.isclass(value) and issubclass(value, Enum):
        yield from (f"{path}.{each.name} = {each.value}" for each in value)
    elif inspect.isclass(value):
        ours = [each for each in value.__mro__ if each.__module__.startswith("seams.")]
        names = {name for each in ours for name in vars(each) if not name.startswith(("_", "model_", "test_"))}
        if issubclass(value, BaseModel):
            yield from (f"{path}.{name}" for name in value.model_fields)
        elif dataclasses.is_dataclass(value):
            yield from (f"{path}.{each.name}" for each in dataclasses.fields(value) if not each.name.startswith("_"))
        if value.__init__ in [vars(each).get("__init__") for each in ours]:
            yield from _parameters(value.__init__, path)
        for name in names:
            member = getattr(value, name, None)
            yield from _described(member if inspect.isroutine(member) else None, f"{path}.{name}")


def python():
    package = Path(seams.__file__).parent
    files = [*package.glob("*/definition.py"), *package.glob("*/conformance.py")]
    for name in [
        "seams",
        "seams.client",
        "seams.kernel",
        *FOR_PLUGINS,
        *(f"seams.{f.parent.name}.{f.stem}" for f in files),
    ]:
        module = import_module(name)
        own = [
            key
            for key, value in vars(module).items()
            if not key.startswith("_")
            and (getattr(value, "__module__", None) == name or type(value).__module__ == "seams.kernel.events")
        ]
        for key in getattr(module, "__all__", own):
            exported = name != "seams" and key in seams.__all__
            yield from _described(None if exported else getattr(module, key), f"{name}.{key}")


SURFACES = {"http": http, "command-line": command_line, "python": python}


def recorded(name):
    return set((FOLDER / f"{name}.txt").read_text().splitlines())


if __name__ == "__main__":
    for name, surface in SURFACES.items():
        lines = sorted(recorded(name) | set(surface()))
        (FOLDER / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
