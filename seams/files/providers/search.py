"""One search below a path: its hits, and an account of what it could not look at."""

import os
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from time import monotonic
from unicodedata import normalize

from seams.files import globs, text
from seams.files.definition import FileError, Found, Grep, Hit, Search
from seams.files.providers.confined import Disk, Entry, Gap

SEARCH_SECONDS = 20
NAMED_GAPS = 3

Within = Callable[[Entry], Iterator[Hit | None]]


class DiskSearch:
    def __init__(self, disk: Disk, search: Search) -> None:
        self._disk, self._search = disk, search
        self._negated = search.glob.startswith("!")
        self._globs = globs.expand(normalize("NFC", search.glob.removeprefix("!")), typed=True)
        self._depth = self._files = 0
        self._counts, self._named = Counter[Gap](), defaultdict[Gap, list[str]](list)

    def glob(self) -> Found:
        def name(entry: Entry) -> Iterator[Hit]:
            yield Hit(self._shown(entry) + "/" * entry.is_folder)

        return self._collect(name, [])

    def grep(self, grep: Grep) -> Found:
        pattern = text.compile_pattern(grep)

        def matches(entry: Entry) -> Iterator[Hit | None]:
            with entry.open() as file:
                if text.is_binary(start := file.read(text.SNIFF_BYTES)):
                    self._note(Gap.UTF_16 if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else Gap.BINARY, entry)
                    return
                file.seek(0)
                lines, garbled = text.Lines(file), not grep.pattern.isascii()
                try:
                    for hit in text.matches(self._shown(entry), lines, pattern, grep.context):
                        if hit and grep.files_only:
                            yield Hit(hit.path)
                            return
                        garbled = garbled or bool(hit and "\ufffd" in hit.text)
                        yield hit
                finally:
                    for gap, met in ((Gap.LONG_LINE, lines.cut), (Gap.ENCODING, garbled and lines.undecodable)):
                        if met:
                            self._note(gap, entry)

        def lines(entry: Entry) -> Iterator[Hit | None]:
            self._files += not entry.is_folder
            try:
                if entry.is_file:
                    yield from matches(entry)
                elif not entry.status:
                    self._note(Gap.UNREADABLE, entry)
                elif (target := self._target(entry)) and stat.S_ISREG(target.st_mode):
                    self._note(Gap.LINK, entry)
            except OSError:
                self._note(Gap.UNREADABLE, entry)

        hints = ["A match cannot span lines."] if "\n" in grep.pattern or r"\n" in grep.pattern else []
        found = self._collect(lines, hints)
        if self._files or found.stopped or self._search.glob == "**":
            return found
        return Found([], None, (f"No file fits the glob {self._search.glob}.", *found.remarks))

    def _collect(self, within: Within, hints: list[str]) -> Found:
        """The hints, and what `.gitignore` excludes, are only told if nothing is found."""
        hits: list[Hit] = []
        stopped, limit, deadline = None, self._search.limit, monotonic() + SEARCH_SECONDS
        with closing(self._steps(within)) as steps:
            for hit in steps:
                if hit and len(hits) == limit:
                    stopped = f"there are more than {limit} results"
                elif hit:
                    hits.append(hit)
                if stopped := stopped or (f"it took more than {SEARCH_SECONDS} seconds" * (monotonic() > deadline)):
                    break
        gaps = [self._told(gap) for gap in Gap if self._counts[gap] and not (hits and gap is Gap.IGNORED)]
        return Found(hits, stopped or None, tuple(gaps if hits else hints + gaps))

    def _steps(self, within: Within) -> Generator[Hit | None, None, None]:
        """None for each step that found nothing."""
        with self._disk.find(self._search.path) as start:
            if not start.status:
                raise FileError(f"{self._search.path}: No such file or directory.")
            self._depth = len(start.path.parts) - (not start.is_folder)
            below = self._disk.walk(start, self._search.include_ignored, self._skip) if start.is_folder else [start]
            for entry in below:
                yield None
                if self._may_hold(entry) and (target := self._target(entry)) and stat.S_ISDIR(target.st_mode):
                    self._note(Gap.LINK, entry)
                if self._wanted(entry):
                    yield from within(entry)

    def _names(self, entry: Entry) -> list[str]:
        """Composed, as people type them. macOS stores an accent apart from its letter."""
        return [normalize("NFC", name) for name in entry.path.parts[self._depth :]]

    def _wanted(self, entry: Entry) -> bool:
        names = self._names(entry)
        if self._negated:
            return not any(glob.matches(names[: end + 1]) for glob in self._globs for end in range(len(names)))
        return any(glob.matches(names) for glob in self._globs)

    def _may_hold(self, entry: Entry) -> bool:
        if entry.is_file:
            return False
        names = self._names(entry)
        return self._wanted(entry) if self._negated else any(glob.may_match_within(names) for glob in self._globs)

    def _target(self, entry: Entry) -> os.stat_result | None:
        """What a symlink leads to, if that is there to be seen."""
        if entry.status and stat.S_ISLNK(entry.status.st_mode):
            with suppress(OSError, FileError), self._disk.find(str(entry.path)) as target:
                return target.status
        return None

    def _shown(self, entry: Entry) -> str:
        cwd = self._disk.cwd
        return bytes(entry.path.relative_to(cwd) if entry.path.is_relative_to(cwd) else entry.path).decode(
            errors="backslashreplace"
        )

    def _skip(self, gap: Gap, entry: Entry) -> None:
        if (entry.is_folder and self._may_hold(entry)) or (gap is Gap.IGNORED and self._wanted(entry)):
            self._note(gap, entry)

    def _note(self, gap: Gap, entry: Entry) -> None:
        self._counts[gap] += 1
        if len(self._named[gap]) < NAMED_GAPS:
            self._named[gap].append(self._shown(entry))

    def _told(self, gap: Gap) -> str:
        more = self._counts[gap] - len(self._named[gap])
        return f"{gap.value}: {', '.join(self._named[gap])}{f' and {more:,} more' if more else ''}."
