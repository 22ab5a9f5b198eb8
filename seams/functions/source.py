"""The files that travel with a function: its own, and the modules that those import from its project."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from seams.errors import InvalidInput

MAX_MODULES = 2000

_MARKS = ("pyproject.toml", "setup.py", ".git")


def is_installed(path: Path) -> bool:
    """Such code is the worker's to have, or a PEP 723 block's to name."""
    standard = Path(ast.__file__).parent
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(standard)


def roots_of(root: Path) -> list[Path]:
    """The folders from which the project's modules are imported."""
    project = next((each for each in (root, *root.parents) if any((each / mark).exists() for mark in _MARKS)), root)
    on_path = [Path(each).absolute() for each in sys.path]
    own = [each for each in on_path if each.is_relative_to(project) or root.is_relative_to(each)]
    return [each for each in dict.fromkeys([root, *own, project, project / "src"]) if not is_installed(each)]


def _imports(file: Path, package: list[str]) -> Iterator[list[str]]:
    """Also those inside functions. A name that is imported from a package may be a module."""
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError):
        return  # it may be for another Python, and if it is not, importing it says what is wrong
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = base + (node.module.split(".") if node.module else [])
            yield from ([*base, alias.name] for alias in node.names)


def files_of(root: Path, module: str) -> dict[str, Path]:
    """By their paths in the code's folder."""
    roots, found, unread, seen = roots_of(root), dict[str, Path](), [module.split(".")], set[str]()
    while unread:
        names = unread.pop()
        for depth in range(1, len(names) + 1):
            if (stem := "/".join(names[:depth])) in seen or names[0] == "seams":
                continue
            seen.add(stem)
            choices = ((path, each / path) for each in roots for path in (f"{stem}/__init__.py", f"{stem}.py"))
            if choice := next((each for each in choices if each[1].is_file()), None):
                found[choice[0]] = choice[1]
                unread += _imports(choice[1], choice[0].split("/")[:-1])
        if len(found) > MAX_MODULES:
            raise InvalidInput(
                f"{module} imports over {MAX_MODULES:,} modules of its project. Install it as a package."
            )
    return found
