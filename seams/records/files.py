"""The files that a run keeps. Their bytes lie end to end in one spill."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from seams.errors import InvalidInput
from seams.records.base import FilePath, Record, Request, without_nul

MAX_FILES = 50_000
MAX_PATH_BYTES = 2000
MAX_ALTERNATIVES = 256
OWN_FOLDER = ".seams-results"
"""Where a run finds what the service has to give it. It is never saved."""
PIECE = 8 * 2**20
"""The most bytes of an upload that one request carries."""

FileType = Literal["file", "link", "folder"]


def checked_path(path: str) -> str:
    if {"", ".", ".."} & set(without_nul(path).split("/")) or len(path.encode()) > MAX_PATH_BYTES:
        raise ValueError(f"a path must be relative, free of '.' and '..', and at most {MAX_PATH_BYTES} bytes long")
    return path


def stays_inside(path: str, target: str) -> bool:
    """Whether a symlink at `path` leads to a place in its tree.

    `..` may only come first: after a name, which can itself be a link, there is no telling where it leads.
    """
    parts = PurePosixPath(target).parts
    ups = parts.count("..")
    return not target.startswith("/") and ups <= path.count("/") and ".." not in parts[ups:]


def _inside(pattern: str) -> str:
    if pattern.removeprefix("!").startswith("/") or ".." in pattern.split("/"):
        raise ValueError("a glob is relative to the run's folder, and cannot leave it")
    return pattern


def alternatives(pattern: str) -> list[str]:
    """The globs that `{a,b}` stands for. It stops after one more than `MAX_ALTERNATIVES`."""
    pending, plain = [pattern], list[str]()
    while pending and len(pending) + len(plain) <= MAX_ALTERNATIVES:
        if braces := re.search(r"\{([^{},]*,[^{}]*)\}", each := pending.pop()):
            pending += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
        else:
            plain.append(each)
    return plain + pending


def check_globs(save: Iterable[str]) -> None:
    """Apart from the model, since a run that was stored with such a glob must still be read."""
    for pattern in save:
        if len(alternatives(pattern)) > MAX_ALTERNATIVES:
            raise InvalidInput(f"save: {pattern!r:.60} has more than {MAX_ALTERNATIVES} alternatives. Split it.")


SaveGlob = Annotated[FilePath, StringConstraints(max_length=500), AfterValidator(_inside)]


class Entry(Request):
    path: Annotated[str, AfterValidator(checked_path)]
    type: FileType = "file"
    """A folder is listed only if it is empty."""
    bytes: int = Field(default=0, ge=0, le=2**50)
    mode: int = Field(default=0o644, ge=0, le=0o777)
    modified: float | None = Field(default=None, ge=0, le=2**33)
    """Seconds since the epoch."""
    target: FilePath | None = None
    """Of a link."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.type == "link") != bool(self.target) or (self.bytes and self.type != "file"):
            raise ValueError("only a file has bytes, and a link, and nothing else, has a target")
        if self.target and not stays_inside(self.path, self.target):
            raise ValueError("the link leads outside its folder")
        return self


class Upload(Request):
    files: list[Entry] = Field(min_length=1, max_length=MAX_FILES)
    """In the order in which their bytes will be sent."""

    @model_validator(mode="after")
    def _one_tree(self) -> Self:
        # In this order, whatever lies under an entry comes right after it.
        for before, path in pairwise(sorted(f"{entry.path}/" for entry in self.files)):
            if path.startswith(before):
                raise ValueError(f"{path[:-1]!r:.200} is listed twice, or lies under another entry")
        return self


class KeptFile(Record):
    path: str
    type: FileType = "file"
    bytes: int = 0
    mode: int = 0o644
    modified: float | None = None
    target: str | None = None
    locator: str | None = None
    """Null for a link or a folder."""

    def entry(self) -> Entry:
        """Checked again, since whoever lays it out need not trust the service."""
        return Entry.parse({name: getattr(self, name) for name in Entry.model_fields})
