"""A function's code on its way to the service: found, loaded where it is named by its file, and uploaded."""

import json
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from seams.client import transfers
from seams.client.connection import Connection, segment
from seams.errors import Conflict, InvalidInput
from seams.functions import environments, failures, modules, source
from seams.functions.description import description_of
from seams.functions.values import encoded
from seams.records.functions import INLINE_VALUE_BYTES

REMEMBERED = 60.0
"""For how many seconds an upload is used again without asking, if its files have not changed."""

Stamps = dict[Path, tuple[int, int]]
_sent: WeakKeyDictionary[Connection, dict[tuple[Path | None, str], tuple[str, float, Stamps]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Located:
    file: Path | None
    """None for a function of an installed package, which does not travel."""
    module: str
    name: str
    function: Callable[..., Any] | None = None
    """None if only its own environment can load it."""
    described: dict[str, Any] | None = None

    def description(self) -> dict[str, Any]:
        return description_of(self.function) if self.function else self.described or {}


def locate(given: Callable[..., Any] | str | Path) -> Located:
    """A function, `FILE.py:NAME`, or `MODULE:NAME` for a module below the current folder."""
    if callable(given):
        plain = getattr(given, "function", given)
        module, name = modules.address_of(plain)
        path = getattr(sys.modules.get(plain.__module__), "__file__", None)
        file = Path(path).absolute() if path else None
        if not file or source.is_installed(file):
            return Located(None, module, name, given)
        return Located(file, module if _root(file, module) else modules.place_of(file)[1], name, given)
    path, _, name = str(given).rpartition(":")
    if not name or name.endswith(".py"):
        raise InvalidInput(f"Name the workflow too, as in {str(given).removesuffix(':')}:NAME.")
    return load(Path(path if path.endswith(".py") else f"{path.replace('.', '/')}.py"), name)


def load(path: Path, name: str) -> Located:
    if not (file := path.absolute()).is_file():
        raise InvalidInput(f"There is no file {path}.")
    root, module = modules.place_of(file)
    sys.path += [str(each) for each in source.roots_of(root)[1:] if str(each) not in sys.path]
    try:
        return Located(file, module, name, modules.load(root, module, name))
    except InvalidInput as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == str(file)]
        if not lines:
            raise
        raise InvalidInput(f"{path}:{lines[-1]}: {error}") from None
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and (block := environments.block_of(file)):
            return Located(file, module, name, described=_described_apart(file, name, block))
        remedy = "Install what it imports, or name that in a PEP 723 block.\n" * isinstance(error, ModuleNotFoundError)
        if isinstance(error, ImportError) and "relative import" in str(error):
            remedy = "For a relative import, each folder of its package needs an __init__.py.\n"
        error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)  # from the user's frames on
        said = failures.described(error, str(root))["traceback"].rstrip()
        raise InvalidInput(f"Cannot import {path}. {remedy}{said}") from None


def _described_apart(file: Path, name: str, block: str) -> dict[str, Any]:
    from platformdirs import user_cache_path

    wanted = environments.Environment.of(block)
    folder = user_cache_path("seams") / "environments" / wanted.name
    describe = [str(environments.python_in(folder)), "-P", "-m", "seams.functions.description", str(file), name]
    for command in (wanted.command(folder), describe):
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise InvalidInput(
                f"Cannot import {file} with the dependencies of its PEP 723 block.\n{done.stderr[-2000:]}"
            )
    return dict(json.loads(done.stdout.splitlines()[-1]))


def _root(file: Path, module: str) -> Path | None:
    """The folder in which the file has this module's name, if there is one."""
    names, path = tuple(module.split(".")), file.parent if file.stem == "__init__" else file.with_suffix("")
    return path.parents[len(names) - 1] if path.parts[-len(names) :] == names else None


def _stamps(files: list[Path]) -> Stamps:
    stats = {file: file.stat() for file in files if file.exists()}
    return {file: (stat.st_mtime_ns, stat.st_size) for file, stat in stats.items()}


def _contents(found: Located) -> tuple[dict[str, bytes], Stamps]:
    if not found.file:
        return {}, {}
    if not found.file.is_file():
        raise InvalidInput(f"{found.file} has been deleted, so the code of {found.name} cannot be sent.")
    files = source.files_of(_root(found.file, found.module) or found.file.parent, found.module)
    if found.file.suffix != ".py":  # a script that is run by its name
        files[f"{found.module}.py"] = found.file
    stamps, block = _stamps(list(files.values())), environments.block_of(found.file)
    contents = {path: file.read_bytes() for path, file in sorted(files.items())}
    return contents | ({environments.SCRIPT_FILE: block.encode()} if block else {}), stamps


async def _upload(api: Connection, top: str, contents: dict[str, bytes]) -> str:
    """The same files give the same upload, for as long as that is kept."""
    digest = sha256(repr([(path, sha256(data).digest()) for path, data in contents.items()]).encode()).hexdigest()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, top)).mkdir()
        for path, data in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        try:
            return await transfers.upload(api, folder, f"{top}:{digest}")
        except Conflict:  # an earlier one was broken off
            return await transfers.upload(api, folder)


async def upload_code(api: Connection, found: Located) -> str:
    sent, which = _sent.setdefault(api, {}), (found.file, found.module)
    if (known := sent.get(which)) and time.monotonic() < known[1] and _stamps(list(known[2])) == known[2]:
        return known[0]
    contents, stamps = await api.blocking(partial(_contents, found))
    sent[which] = await _upload(api, "code", contents), time.monotonic() + REMEMBERED, stamps
    return sent[which][0]


async def call_of(api: Connection, found: Located, arguments: dict[str, Any]) -> dict[str, Any]:
    """The option `function` of a run."""
    text = encoded(arguments, f"What {found.name} is given")
    call = {"code": await upload_code(api, found), "module": found.module, "name": found.name}
    if len(text) <= INLINE_VALUE_BYTES or not found.function:
        return call | {"arguments": arguments}
    upload = await _upload(api, "arguments", {"arguments.json": text.encode()})
    files = (await api.call("GET", f"/runs/{segment(upload)}/files"))["items"]
    locator = next(each["locator"] for each in files if each["locator"])
    return call | {"arguments_upload": upload, "arguments_locator": locator}
