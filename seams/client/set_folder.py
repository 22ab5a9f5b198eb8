"""A folder of workflows, schedules and limits, on its way to the service as one set."""

import ast
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from seams.client import functions, requests
from seams.client.connection import Connection, segment
from seams.client.workflow_file import WorkflowFile, tidied
from seams.errors import NAME_PATTERN, InvalidInput
from seams.records.limits import LimitSpec
from seams.records.schedules import ScheduleSpec
from seams.records.sets import AppliedSet
from seams.runtime import yamlfile
from seams.runtime.yamlfile import Node

MAX_FILES = 10_000

_LISTS = ("schedules", "limits")


async def apply(api: Connection, folder: Path, name: str | None, prune: bool, dry_run: bool) -> AppliedSet:
    declared = _Declarations(api)
    if name is None:  # an empty one, as from a variable that is not set, must not prune the folder's set
        name = _name_after(folder)
    elif not (re.fullmatch(NAME_PATTERN, name) and len(name) <= 100):
        raise InvalidInput(f"{name!r} cannot name a set. Use up to 100 letters, digits, '_', '.' and '-'.")
    python = await api.blocking(partial(declared.read, folder))
    if not (declared.places or python or prune):
        raise InvalidInput(f"{folder} declares no workflow, schedule or limit. To remove the whole set, prune it.")
    await api.ensure_service()
    for each in python:
        workflow, body = await functions.for_keeping(api, each)
        declared.add("workflows", workflow, each, partial("{}: {}".format, each), body, "python_workflows")
    query = {"prune": prune or None, "dry_run": dry_run or None}
    try:
        answer = await api.call("PUT", f"/sets/{segment(name)}", declared.body, query=query)
    except InvalidInput as error:
        raise InvalidInput(declared.located(str(error))) from None
    return AppliedSet.model_validate(answer | {"warnings": [declared.located(each) for each in answer["warnings"]]})


def _name_after(folder: Path) -> str:
    """What a set's name cannot hold still tells two folders apart, or each would prune what the other has made."""
    whole = folder.resolve().name
    name = re.sub(r"[^\w.-]+", "-", whole, flags=re.A).strip(".-")
    if whole.isascii() and 0 < len(name) <= 100:
        return name
    return f"{name[:91] or 'set'}-{sha256(os.fsencode(whole)).hexdigest()[:8]}"


class _Declarations:
    def __init__(self, api: Connection) -> None:
        self._api = api
        self.body: dict[str, dict[str, Any]] = {}
        self.places: dict[str, tuple[str, Callable[[str], str]]] = {}
        """By a place such as `limits.gpu`: where it is declared, and what puts that before a message about it."""

    def read(self, folder: Path) -> list[str]:
        """Take in its YAML files, and return its Python workflows as `FILE.py:NAME`."""
        python = []
        for file in _files(folder):
            if file.suffix == ".py":
                python += [f"{file}:{name}" for name in _workflows_in(file)]
            elif (root := yamlfile.read(file)).value is not None:
                self._read_yaml(file, root)
        return python

    def add(self, kind: str, name: str, where: str, locate: Callable[[str], str], body: Any, field: str = "") -> None:
        if other := self.places.get(place := f"{kind}.{name}"):
            raise InvalidInput(f"{where}: {other[0]} has a {kind[:-1]} named {name} too. Rename one.")
        self.places[place] = where, locate
        self.body.setdefault(field or kind, {})[name] = body

    def located(self, message: str) -> str:
        about = [place for place in self.places if message.startswith((f"{place}.", f"{place}:"))]
        if not (place := max(about, key=len, default="")):
            return message
        where, locate = self.places[place]
        located = locate(rest := message[len(place) + 1 :].lstrip())
        return f"{where}: {rest}" if located == rest else located

    def _read_yaml(self, file: Path, root: Node) -> None:
        keys = {key for key in root.value if not key.startswith("x-")} if isinstance(root.value, dict) else {""}
        if "steps" in keys:
            (workflow := WorkflowFile(file)).settle(self._api)
            return self.add("workflows", workflow.spec.name or "", str(file), workflow.located, workflow.spec.stored())
        if not keys.issubset(_LISTS):
            raise root.error(
                "this has neither `steps`, nor only `schedules` and `limits`. Begin its name with _ to leave it out."
            )
        for kind in sorted(keys):
            if not isinstance(entries := root.value[kind].value or {}, dict):
                raise root.value[kind].error(f"{kind} is a mapping, of names and their settings.")
            for name, node in entries.items():
                body = (
                    node.validate(LimitSpec).model_dump(exclude_none=True) if kind == "limits" else self._schedule(node)
                )
                self.add(kind, name, node.where, partial("{}: {}".format, node.where), body)
        return None

    def _schedule(self, node: Node) -> dict[str, Any]:
        """Its fields are those of `Client.schedule`. As in a workflow, `cwd` is relative to the file."""
        if not isinstance(node.value, dict):
            raise node.error("a schedule is a mapping, as in {cron: '0 2 * * *', run: make}.")
        texts = ("env", "labels", "run", "ask", "cron")
        fields = {
            name: (each.as_text() if name in texts else each).plain() for name, each in tidied(node).value.items()
        }
        if "run" in fields or "ask" in fields:
            if "cwd" in fields and not (self._api.url or fields.keys() & {"workspace", "volume"}):
                fields["cwd"] = str(node.file.parent / str(fields["cwd"]))
            fields["scratch"] = True
        with _at(node):
            return requests.body(ScheduleSpec, requests.with_target(self._api, requests.zoned(fields)))


@contextmanager
def _at(node: Node) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise node.at(re.split(r"[.:,]", str(error))[:2]).error(str(error)) from None


def _files(folder: Path) -> list[Path]:
    """Less those whose name, or whose folder's, begins with `.` or `_`, and less virtual environments."""

    def refuse(error: OSError) -> None:
        raise InvalidInput(f"Cannot read the folder {error.filename}: {error.strerror}.")

    found: list[Path] = []
    seen: set[str] = set()
    # What was passed over in silence would be pruned, so a link to a folder counts as one to a file does.
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if "pyvenv.cfg" in names and not seen:
            raise InvalidInput(f"{folder} is a virtual environment. Keep the set in a folder of its own.")
        if "pyvenv.cfg" in names or (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(each for each in folders if each[0] not in "._" and each != "node_modules")
        found += [Path(parent, each) for each in names if re.fullmatch(r"[^._].*\.(py|(?i:ya?ml))", each)]
        if len(found) > MAX_FILES:
            raise InvalidInput(f"{folder} has more than {MAX_FILES:,} YAML and Python files. Name a folder within it.")
    return sorted(found)


def _workflows_in(file: Path) -> list[str]:
    """By reading it, so that a script which merely lies in the folder is not run."""
    if b"workflow" not in (source := file.read_bytes()):
        return []
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InvalidInput(
            f"{file}:{getattr(error, 'lineno', 1)}: this is not valid Python: {error.args[0]}."
        ) from None
    names = {"workflow", "seams.workflow"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "seams":
            names |= {each.asname or each.name for each in node.names if each.name == "workflow"}
        elif isinstance(node, ast.Import):
            names |= {f"{each.asname}.workflow" for each in node.names if each.name == "seams"}
    return [
        function.name
        for function in tree.body
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        and any(ast.unparse(getattr(each, "func", each)) in names for each in function.decorator_list)
    ]
