"""What a snapshot leaves out: all that `.gitignore` or `.seamsignore` names, unless git tracks it.

Git is never run, since it would obey the folder's own configuration. Its index is read here, for the paths alone.
"""

import posixpath
import re
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache
from os import fsdecode

from seams.files.globs import Rule, is_ignored, rules

GIT, GITIGNORE, SEAMSIGNORE = ".git", ".gitignore", ".seamsignore"
MAX_RULES_BYTES = 2**20
MAX_TRACKED = 2**28
"""The `weight` of the paths that git tracks in one folder. A small index can spell out very many long ones."""

Source = tuple[int, bytes]
"""How deep a file of rules lies, and its content."""


@dataclass(frozen=True)
class Rules:
    """Those that hold in one folder. A line of a `.seamsignore` overrules any `.gitignore`."""

    git: tuple[Source, ...] = ()
    seams: tuple[Source, ...] = ()

    def ignores(self, folder: Sequence[str], name: str, is_folder: bool) -> bool:
        some_may, all = _compiled(self.git + self.seams)
        return bool(all and some_may(name)) and is_ignored([*folder, name], is_folder, all)


@lru_cache(maxsize=64)
def _compiled(sources: tuple[Source, ...]) -> tuple[Callable[[str], object], list[Rule]]:
    """One expression for the last names of all the rules spares most files a look at each of them."""
    all = [rule for depth, text in sources for rule in rules(fsdecode(text).lstrip("\ufeff").split("\n"), depth)]
    return re.compile("|".join(translate(rule.glob.last) for rule in all)).match, all


def weight(paths: Collection[str]) -> int:
    """About the bytes of memory that they take."""
    return sum(map(len, paths)) + 100 * len(paths)


def tracked_in(indexes: Iterable[bytes], hash_size: int, limit: int) -> set[str]:
    """The paths in the parts of a git index, and the folders above them. It stops once their `weight` is past `limit`.

    Of a damaged index, those that can be read.
    """
    found = set[str]()
    for index in indexes:
        with suppress(struct.error, ValueError, IndexError):
            for path in _paths(index, hash_size):
                while path and path not in found:
                    found.add(path)
                    if (limit := limit - weight([path])) < 0:
                        return found
                    path = posixpath.dirname(path)
    return found


def _paths(index: bytes, hash_size: int) -> Iterator[str]:
    """By gitformat-index(5), in its versions 2 to 4."""
    signature, version, count = struct.unpack_from(">4sII", index)
    at, name = 12, b""
    for _ in range(count if signature == b"DIRC" else 0):
        start = at
        (flags,) = struct.unpack_from(">H", index, at + 40 + hash_size)
        at += 42 + hash_size + (2 if flags & 0x4000 else 0)
        if version == 4:
            dropped = index[at] & 127
            while index[at] & 128:
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 127
            end = index.index(0, at + 1)
            name, at = name[: len(name) - dropped] + index[at + 1 : end], end + 1
        else:
            end = index.index(0, at)
            name, at = index[at:end], start + (end - start + 8) // 8 * 8
        if len(name) > 4096:
            return
        yield fsdecode(name).strip("/")
