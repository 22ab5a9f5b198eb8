"""The Python environment that a file's PEP 723 block asks for, built with uv. As a program, it builds one."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict, dataclass
from hashlib import sha256
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from pathlib import Path

from seams.errors import InvalidInput
from seams.runtime.atomic_files import sync_file_system_at

SCRIPT_FILE = "script.toml"
"""In the upload of a function's code: the block of its file, which then holds for all of its calls."""

_BLOCK = re.compile(r"(?m)^# /// script$\s((?:^#(?:| .*)$\s)+)^# ///$")
_ITSELF = re.compile(r"\s*seams([-_.]fleet)?\s*($|[^\w.-])", re.IGNORECASE)


def block_of(file: Path) -> str | None:
    """The TOML of its block, if it has one."""
    if not (block := _BLOCK.search(file.read_text("utf-8-sig", "replace"))):
        return None
    text = "".join(line[2:] + "\n" for line in block[1].splitlines())
    try:
        Environment.of(text)
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error}") from None
    return text


@dataclass(frozen=True)
class Environment:
    dependencies: list[str]
    requires_python: str
    wheels_only: bool = False
    """To build anything else runs its code, which a confined run must not do outside its sandbox."""

    @classmethod
    def of(cls, block: str, wheels_only: bool = False) -> "Environment":
        try:
            stated = tomllib.loads(block)
        except tomllib.TOMLDecodeError as error:
            raise InvalidInput(f"Its PEP 723 block is not TOML: {error}") from None
        needed, python = stated.get("dependencies", []), stated.get("requires-python", "")
        if not isinstance(needed, list) or not all(isinstance(each, str) for each in [*needed, python]):
            raise InvalidInput("In its PEP 723 block, dependencies must be a list of text, and requires-python text.")
        return cls(sorted(each for each in needed if not _ITSELF.match(each)), python, wheels_only)

    @property
    def name(self) -> str:
        return sha256(json.dumps([asdict(self), sys.executable, sys.version, __file__]).encode()).hexdigest()[:24]

    def command(self, folder: Path) -> tuple[str, ...]:
        """It builds the environment in `folder`, unless that has been done."""
        return sys.executable, "-P", "-m", "seams.functions.environments", str(folder), json.dumps(asdict(self))


def python_in(folder: Path) -> Path:
    return folder / "bin" / "python"


def is_built(folder: Path) -> bool:
    return (folder / "built").exists()


def _uv(*arguments: str | Path) -> None:
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    if not (uv := shutil.which("uv", path=path)):
        sys.exit("A PEP 723 block needs uv. Install it: pip install 'seams-fleet[uv]'")
    if subprocess.run([uv, "--quiet", *arguments], env=os.environ | {"PATH": path}).returncode:
        sys.exit(1)


def _needed_by_seams() -> dict[str, str]:
    """The installed modules that `from seams import Client, Flow` loads, each with its package."""
    before = set(sys.modules)
    for module in ("seams.client.blocking", "seams.functions.process"):
        import_module(module)
    packages = packages_distributions()
    loaded = sys.modules.keys() - before | {"annotated_types", "typing_extensions", "typing_inspection"}
    return {name: packages[name][0] for name in sorted(loaded & packages.keys() - {"seams"})}


def _build(folder: Path, wanted: Environment) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    python = f"{wanted.requires_python},>=3.11" if wanted.requires_python else sys.executable
    _uv("venv", "--no-project", "--python-preference=system", f"--python={python}", folder)
    [packages] = folder.glob("lib/*/site-packages")
    # The function talks to this worker, so it gets this Seams. What the block names comes before what is lent.
    alike = packages.parent.name == "python{}.{}".format(*sys.version_info)
    ours = _needed_by_seams()
    if needed := [*wanted.dependencies, *(() if alike else ours.values())]:
        how, bare = "--only-binary=:all:" if wanted.wheels_only else "--compile-bytecode", python_in(folder).resolve()
        _uv("pip", "install", how, f"--python={python_in(folder)}", "--", *needed)
        if wanted.wheels_only:  # uv compiles with the environment's Python, which runs the wheels' .pth files
            subprocess.run([bare, "-I", "-S", "-m", "compileall", "-qq", packages])
    (lent := folder / "lent").mkdir()
    for name in ("seams", *(ours if alike else ())):
        spec = find_spec(name)
        assert spec and spec.origin
        path = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        (lent / path.name).symlink_to(path)
    (packages / "seams.pth").write_text(f"{lent}\n")
    sync_file_system_at(folder)
    (folder / "built").touch()


def main(folder: Path, wanted: Environment) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_built(folder):
            _build(folder, wanted)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Environment(**json.loads(sys.argv[2])))
