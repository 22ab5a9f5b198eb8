"""Lines, edits and matches in the bytes of a text file."""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import BinaryIO

import regex

from seams.errors import InvalidInput
from seams.files.definition import MAX_EXCERPT_BYTES, MAX_SHOWN_LINE, Excerpt, FileError, Grep, Hit
from seams.records import patterns

LONGEST_LINE = 1 << 20
"""What follows in a longer line is neither shown nor searched."""
MATCH_SECONDS = 1.0
SHOWN_OF_A_MATCH = 400
SNIFF_BYTES = 8192
CONVERT = "Use a command that knows its encoding, such as iconv."


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:SNIFF_BYTES]


def is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


class Lines:
    """A file's lines from where it stands, with a record of how those so far differ from its bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.cut = self.undecodable = False

    def __iter__(self) -> Iterator[str]:
        mark = b"" if self._file.tell() else BOM_UTF8
        while line := self._file.readline(LONGEST_LINE):
            rest = line
            while len(rest) == LONGEST_LINE and not rest.endswith(b"\n"):
                rest, self.cut = self._file.readline(LONGEST_LINE), True
            text = line.removeprefix(mark).removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace")
            if "\ufffd" in text and rest is line and not is_utf_8(line):
                self.undecodable = True
            mark = b""
            yield text


def excerpt(file: BinaryIO, first: int, count: int) -> Excerpt:
    skip = first - 1
    while skip and (block := file.read(1 << 20)):
        if (ends := block.count(b"\n")) >= skip:
            file.seek(-len(block.split(b"\n", skip)[-1]), 1)
        skip -= min(ends, skip)
    taken: list[str] = []
    room = MAX_EXCERPT_BYTES
    lines, more = Lines(file), False
    for line in lines:
        shown = line if len(line) <= MAX_SHOWN_LINE else f"{line[:MAX_SHOWN_LINE]} [the line goes on]"
        room -= len(shown.encode()) + len(str(first + count)) + 2
        if more := len(taken) == count or room < 0:
            break
        taken.append(shown)
    remarks = [
        f"The file is not UTF-8, and \ufffd stands for bytes that are no character. {CONVERT}"
    ] * lines.undecodable
    if any("\r" in line for line in taken):
        remarks.append("The file has carriage returns without a line feed. They do not count as line ends.")
    return Excerpt(first, taken, more, tuple(remarks))


def encode_like(text: str, sample: bytes) -> bytes:
    """`text`, with CRLF if the first line of `sample` ends so."""
    crlf = sample[: sample.find(b"\n") + 1].endswith(b"\r\n")
    return (text.replace("\r\n", "\n").replace("\n", "\r\n") if crlf else text).encode()


def replace(data: bytes, old: str, new: str, every: bool) -> tuple[bytes, int]:
    """A line end in `old` matches either kind. Bytes outside the matches stay as they are, valid UTF-8 or not."""
    if not old:
        raise FileError("The text to replace is empty. To make a file, use write.")
    if not (old + new).isascii() and not is_utf_8(data):
        raise FileError(f"The file is not UTF-8, so only ASCII can be edited in it. Nothing was changed. {CONVERT}")
    parts = old.replace("\r\n", "\n").encode().split(b"\n")
    pattern = regex.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(regex.escape, parts)), cache_pattern=False)
    try:
        found = list(islice(pattern.finditer(data, overlapped=True, concurrent=True, timeout=10 * MATCH_SECONDS), 5))
        if not found:
            raise FileError("The text to replace is not in the file. Read it again, and copy the text exactly.")
        if len(found) > 1 and not every:
            where = ", ".join(str(data.count(b"\n", 0, each.start()) + 1) for each in found)
            raise FileError(
                f"The text to replace occurs more than once (lines {where}). Include more around it, or replace all."
            )
        if every and len(new) * data.count(max(parts, key=len) or b"\n") > 16 * len(data) + LONGEST_LINE:
            raise FileError("Replacing all of them would make the file many times larger. Use a command for that.")
        changed, count = pattern.subn(_replacer(data, new), data, concurrent=True, timeout=10 * MATCH_SECONDS)
    except TimeoutError:
        raise FileError("Finding the text takes too long in this file. Give a more distinctive text.") from None
    if changed == data:
        raise FileError("This edit changes nothing: the new text is the same as the old, and line ends are kept.")
    return changed, count


def _replacer(data: bytes, new: str) -> Callable[[regex.Match[bytes]], bytes]:
    """Each match gets the line ends of its own line. The last line, if it has none, takes those of the first."""
    forms = {False: new.encode(), True: encode_like(new, b"\r\n")}
    end, crlf = -1, False

    def replacement(match: regex.Match[bytes]) -> bytes:
        nonlocal end, crlf
        if match.start() > end:
            end = data.find(b"\n", match.start())
            crlf = data.endswith(b"\r\n", 0, (end if end >= 0 else data.find(b"\n")) + 1)
            end = len(data) if end < 0 else end
        return forms[crlf]

    return replacement


def compile_pattern(grep: Grep) -> regex.Pattern[str]:
    try:
        return patterns.compile_pattern(grep.pattern, regex.IGNORECASE if grep.ignore_case else 0)
    except InvalidInput as error:
        raise FileError(str(error)) from None


def matches(path: str, lines: Iterable[str], pattern: regex.Pattern[str], context: int) -> Iterator[Hit | None]:
    """None for each line that is not a hit, so that the caller can watch the clock."""
    before: deque[tuple[int, str]] = deque(maxlen=context)
    after = 0
    for number, line in enumerate(lines, 1):
        try:
            match = pattern.search(line, concurrent=len(line) > 200, timeout=MATCH_SECONDS)
        except TimeoutError:
            raise FileError(f"The pattern backtracks too much on line {number} of {path}. Simplify it.") from None
        if match:
            yield from (Hit(path, *earlier, matched=False) for earlier in before)
            before.clear()
            start = max(0, match.start() - SHOWN_OF_A_MATCH // 4) if len(line) > SHOWN_OF_A_MATCH else 0
            end = start + SHOWN_OF_A_MATCH
            yield Hit(path, number, f"{'…' if start else ''}{line[start:end]}{'…' if line[end:] else ''}")
            after = context
        elif after:
            after -= 1
            yield Hit(path, number, _start_of(line), matched=False)
        else:
            before.append((number, _start_of(line)))
            yield None


def _start_of(line: str) -> str:
    return line if len(line) <= SHOWN_OF_A_MATCH else f"{line[:SHOWN_OF_A_MATCH]}…"
