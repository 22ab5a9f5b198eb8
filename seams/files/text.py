"""Lines, edits and matches in the bytes of a text file."""

from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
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


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:SNIFF_BYTES]


def lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE):
        rest = line
        while len(rest) == LONGEST_LINE and not rest.endswith(b"\n"):
            rest = file.readline(LONGEST_LINE)
        yield line.removeprefix(BOM_UTF8).removesuffix(b"\n").removesuffix(b"\r").decode(errors="replace")


def excerpt(file: BinaryIO, first: int, count: int) -> Excerpt:
    skip = first - 1
    while skip and (block := file.read(1 << 20)):
        if (ends := block.count(b"\n")) >= skip:
            file.seek(-len(block.split(b"\n", skip)[-1]), 1)
        skip -= min(ends, skip)
    taken: list[str] = []
    room = MAX_EXCERPT_BYTES
    for line in lines(file):
        shown = line if len(line) <= MAX_SHOWN_LINE else f"{line[:MAX_SHOWN_LINE]} [the line goes on]"
        room -= len(shown.encode()) + len(str(first + count)) + 2
        if len(taken) == count or room < 0:
            return Excerpt(first, taken, more=True)
        taken.append(shown)
    return Excerpt(first, taken, more=False)


def encode_like(text: str, sample: bytes) -> bytes:
    """`text`, with CRLF if the first line of `sample` ends so."""
    crlf = sample[: sample.find(b"\n") + 1].endswith(b"\r\n")
    return (text.replace("\r\n", "\n").replace("\n", "\r\n") if crlf else text).encode()


def replace(data: bytes, old: str, new: str, every: bool) -> tuple[bytes, int]:
    """A line end in `old` matches either kind. Bytes outside the matches stay as they are, valid UTF-8 or not."""
    if not old:
        raise FileError("The text to replace is empty. To make a file, use write.")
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
        line_end = data.find(b"\n", found[0].start())
        replacement = encode_like(new, data[max(0, line_end - 1) : line_end + 1] if line_end >= 0 else data)
        template = replacement.replace(b"\\", b"\\\\")
        if every and len(replacement) * data.count(max(parts, key=len) or b"\n") > 16 * len(data) + LONGEST_LINE:
            raise FileError("Replacing all of them would make the file many times larger. Use a command for that.")
        return pattern.subn(template, data, concurrent=True, timeout=10 * MATCH_SECONDS)
    except TimeoutError:
        raise FileError("Finding the text takes too long in this file. Give a more distinctive text.") from None


def compile_pattern(grep: Grep) -> regex.Pattern[str]:
    try:
        return patterns.compile_pattern(grep.pattern, regex.IGNORECASE if grep.ignore_case else 0)
    except InvalidInput as error:
        raise FileError(str(error)) from None


def matches(path: str, file: BinaryIO, pattern: regex.Pattern[str], context: int) -> Iterator[Hit | None]:
    """None for each line that is not a hit, so that the caller can watch the clock."""
    before: deque[tuple[int, str]] = deque(maxlen=context)
    after = 0
    for number, line in enumerate(lines(file), 1):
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
            yield Hit(path, number, line[:SHOWN_OF_A_MATCH], matched=False)
        else:
            before.append((number, line[:SHOWN_OF_A_MATCH]))
            yield None
