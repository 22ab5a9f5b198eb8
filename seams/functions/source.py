"""The files that travel with a function: its own, the project's modules that those import, and any it includes."""

import ast
import sys
import tomllib
from collections.abc import Iterator
from glob import iglob
from itertools import islice
from pathlib import Path

from seams.errors import InvalidInput

MAX_MODULES = 2000
MAX_INCLUDED_BYTES = 64 * 2**20

_MARKS = ("pyproject.toml", "setup.py", ".git")


def is_installed(path: Path) -> bool:
    """Such code is the worker's to have, or a PEP 723 block's to name."""
    standard = Path(ast.__file__).parent
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or path.is_relative_to(standard)


def _project(root: Path) -> Path:
    return next((each for each in (root, *root.parents) if any((each / mark).exists() for mark in _MARKS)), root)


def roots_of(root: Path) -> list[Path]:
    """The folders from which the project's modules are imported."""
    project = _project(root)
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


def _patterns(file: Path) -> list[str]:
    """`include` under `[tool.seams]`."""
    if not file.is_file() or b"tool.seams" not in (data := file.read_bytes()):
        return []
    try:
        patterns = tomllib.loads(data.decode("utf-8-sig")).get("tool", {}).get("seams", {}).get("include", [])
    except (ValueError, AttributeError) as error:
        raise InvalidInput(f"Cannot read {file}: {error}") from None
    if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
        raise InvalidInput(f'{file}: include is a list, as in ["shop/templates"].')
    return patterns


def _included(project: Path) -> Iterator[Path]:
    """Hidden files, such as `.env`, are left out unless a pattern spells their dot."""
    for pattern in _patterns(file := project / "pyproject.toml"):
        if not pattern or Path(pattern).is_absolute() or ".." in Path(pattern).parts:
            raise InvalidInput(f"{file}: include: {pattern!r:.100} is no path within the project.")
        forms = (pattern, f"{pattern}/**")
        matches = (each for form in forms for each in iglob(form, root_dir=project, recursive=True))
        paths = (project / each for each in matches if "__pycache__" not in each)
        if not (files := list(islice(filter(Path.is_file, paths), 10 * MAX_MODULES))):
            raise InvalidInput(f"{file}: include: {pattern!r:.100} matches no file.")
        yield from files


def _included_by_path(project: Path, roots: list[Path]) -> dict[str, Path]:
    """Each lies beside the same modules as in the project."""
    files = set(_included(project))
    if len(files) > MAX_MODULES or sum(file.stat().st_size for file in files) > MAX_INCLUDED_BYTES:
        most = f"{MAX_MODULES:,} files or {MAX_INCLUDED_BYTES >> 20} MiB"
        raise InvalidInput(f"{project / 'pyproject.toml'}: include names over {most}. Give large data with `fetch`.")
    plain = [each for each in roots if not (each / "__init__.py").is_file()]
    nearest = [*sorted(plain, key=lambda each: -len(each.parts)), project]
    return {file.relative_to(next(filter(file.is_relative_to, nearest))).as_posix(): file for file in sorted(files)}


def files_of(root: Path, module: str) -> dict[str, Path]:
    """By their paths in the code's folder."""
    roots, found, seen = roots_of(root), dict[str, Path](), set[str]()
    included = _included_by_path(_project(root), roots)
    unread = [module.split("."), *(path.removesuffix(".py").split("/") for path in included if path.endswith(".py"))]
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
    return included | found
