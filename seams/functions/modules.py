"""Where a function is to be found, and finding it there again."""

import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from seams.errors import InvalidInput


def place_of(file: Path) -> tuple[Path, str]:
    """The folder from which a file is imported, and its module's name there."""
    names, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        names.insert(0, root.name)
        root = root.parent
    return root, ".".join(names)


def address_of(function: Callable[..., Any]) -> tuple[str, str]:
    """Its module and its name, under which another process finds it."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "<>")
    bound = not isinstance(getattr(function, "__self__", sys), type | type(sys))
    if not module or "<" in name or bound:
        raise InvalidInput(
            f"{function!r:.100} cannot run in another process. Define it with `def`, at the top level of a file."
        )
    if module == "__main__":
        main = sys.modules[module]
        if not (file := getattr(main, "__file__", None)) or not Path(file).is_file():
            raise InvalidInput(f"{name} is not in a file, so its code cannot be sent. Save it in one, and import that.")
        module = main.__spec__.name if main.__spec__ else place_of(Path(file).absolute())[1]
    return module, name


def load(root: Path, module: str, name: str) -> Any:
    """`root` is searched first. A file there is meant even if it has the name of a module that is loaded already."""
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    file = root / f"{module}.py"
    if file.is_file() and getattr(sys.modules.get(module), "__file__", None) != str(file):
        spec = spec_from_file_location(module, file)
        assert spec and spec.loader
        found = sys.modules[module] = module_from_spec(spec)
        try:
            spec.loader.exec_module(found)
        except BaseException:
            del sys.modules[module]
            raise
    else:
        found = import_module(module)
    try:
        return reduce(getattr, name.split("."), found)
    except AttributeError:
        raise InvalidInput(f"{module.replace('.', '/')}.py has no function {name!r}.") from None
