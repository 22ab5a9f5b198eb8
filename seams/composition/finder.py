"""Finding a plugin by built-in name, file, entry point or module."""

import linecache
import re
import sys
import traceback
from hashlib import sha256
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from seams.composition.builtin import BUILTIN, EXTRAS
from seams.composition.rows import suggest
from seams.errors import SeamsError
from seams.kernel import Plugin
from seams.tools.decorator import tools_in
from seams.tools.definition import Tools

GROUP = "seams.plugins"


class UnknownPlugin(SeamsError):
    """The name leads to no plugin: the row is wrong."""


class BrokenPlugin(SeamsError):
    """The plugin exists, and cannot be imported here."""

    def __init__(self, message: str, guard: bool | None = None) -> None:
        super().__init__(message)
        self.guard = guard


class Finder:
    def __init__(self) -> None:
        self._files: dict[Path, ModuleType] = {}

    def find(self, name: str, folder: Path) -> Plugin:
        try:
            found = self._import(name, folder)
        except UnknownPlugin:
            raise
        except (Exception, SystemExit) as error:
            raise BrokenPlugin(_explain(error), _says_it_guards(error) or None) from error
        if isinstance(found, Plugin):
            return found
        if isinstance(found, ModuleType) and hasattr(found, "apply"):
            return _spelled_out(found, name)
        if isinstance(found, ModuleType) and (tools := tools_in(found)):
            return Plugin(name, lambda ctx, _: ctx[Tools].register(ctx, *tools), (Tools,))
        raise UnknownPlugin(f"'{name}' is not a plugin: it has neither an apply(ctx, config) nor a @tool function.")

    def _import(self, name: str, folder: Path) -> object:
        if name in BUILTIN:
            return import_module(BUILTIN[name])
        if name.endswith(".py") or "/" in name:
            return self._import_file((folder / Path(name).expanduser()).resolve())
        announced = entry_points(group=GROUP)
        if name in announced.names:
            return announced[name].load()
        if all(part.isidentifier() for part in name.split(".")):
            try:
                return import_module(name)
            except ModuleNotFoundError as error:
                if not f"{name}.".startswith(f"{error.name}."):
                    raise
        raise UnknownPlugin(
            f"unknown plugin '{name}'.{suggest(name, [*BUILTIN, *announced.names])} "
            "Name a built-in plugin, an installed one, a module, or a file such as ./greet.py."
        )

    def _import_file(self, path: Path) -> ModuleType:
        file = path / "__init__.py" if path.is_dir() else path
        if file not in self._files:
            # Named after its whole path, so that it hides no installed module and no other plugin of the same name.
            name = f"seams_plugin_{sha256(bytes(file)).hexdigest()[:12]}"
            spec = spec_from_file_location(name, file)
            if not (file.is_file() and spec and spec.loader):
                raise UnknownPlugin(f"there is no Python file {file}. A path is relative to the file that names it.")
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            self._files[file] = module
        return self._files[file]


def _spelled_out(module: ModuleType, name: str) -> Plugin:
    inject, guard = getattr(module, "inject", ()), getattr(module, "guard", None)
    if not (isinstance(inject, list | tuple) and all(hasattr(each, "service_name") for each in inject)):
        raise BrokenPlugin("Its `inject` must be a list of service definitions, such as [Tools].", guard)
    plugin = Plugin.of(module, name)
    if not hasattr(plugin.config, "model_validate"):
        raise BrokenPlugin("Its `Config` must be a pydantic model.", guard)
    return plugin


def _says_it_guards(error: BaseException) -> bool:
    """Read from the source of the modules whose import broke off."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    files += [error.filename] if isinstance(error, SyntaxError) and error.filename else []
    return any(re.match(r"guard\b[^=]*= *True\b", line) for file in files for line in linecache.getlines(file))


def _explain(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        if extra := EXTRAS.get(error.name):
            return f"It needs the '{extra}' extra: pip install 'seams-fleet[{extra}]'"
        return f"It needs the Python module '{error.name}'. Install that in the environment that runs the worker."
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames and not isinstance(error, SyntaxError) else ""
    return f"Importing it failed{place}: {type(error).__name__}: {error}"
