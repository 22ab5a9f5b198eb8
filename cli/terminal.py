"""Writing for people and for pipes. Text from runs and models is shown, never obeyed, by the terminal."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING, TextIO, TypeVar

import click

if TYPE_CHECKING:
    from seams.records.base import Page, Record

T = TypeVar("T")

INTERRUPTED = 130
PIPE_CLOSED = 141
WIDEST_CELL = 200

# Control characters, and those that reorder or break the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
COLOURS = {"succeeded": "green", "active": "green", "ok": "green", "running": "cyan", "failed": "red"}
COLOURS |= dict.fromkeys(("waiting", "pending", "paused", "draining", "unavailable"), "yellow")


def examples(*commands: str) -> str:
    """The end of a command's help. `\\b` keeps click from wrapping it."""
    return "\n".join(["\b", "Examples:" if len(commands) > 1 else "Example:", *(f"  {each}" for each in commands)])


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(known), n=1))


def harmless(text: str) -> str:
    """`text` with its control characters, but for line feeds and tabs, spelled out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: object, width: int = WIDEST_CELL) -> str:
    line = harmless(" ".join(str(text)[: width * 8].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def paint(text: str, colour: str | None, stream: TextIO) -> str:
    wanted = colour and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return click.style(text, fg=colour) if wanted else text


def say(text: str) -> None:
    print(harmless(text), flush=True)


def note(text: str) -> None:
    """Seams's own words go to stderr, so that stdout holds only what was asked for."""
    sys.stderr.write(f"{paint('seams:', 'bright_black', sys.stderr)} {harmless(text)}\n")
    sys.stderr.flush()


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def write(chunk: bytes, stream: TextIO) -> None:
    """Byte for byte, and with no buffer whose lock a thread could hold as the program ends."""
    import select

    rest = memoryview(chunk)
    while rest:
        try:
            rest = rest[os.write(stream.fileno(), rest) :]
        except BlockingIOError:
            select.select([], [stream], [])


def as_json(record: "Record", indent: int | None = 2) -> None:
    print(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", record.model_dump_json(indent=indent)))


def table(headings: str, rows: Iterable[Sequence[object]]) -> None:
    """Columns that line up. At a terminal the last is cut to fit."""
    lines = [headings.split(), *([one_line("-" if cell in (None, "") else cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    room = max(24, shutil.get_terminal_size().columns - sum(widths)) if sys.stdout.isatty() else WIDEST_CELL
    for *cells, last in lines:
        padded = (
            paint(cell.ljust(width), COLOURS.get(cell.split(" ")[0]), sys.stdout)
            for cell, width in zip(cells, widths, strict=True)
        )
        print("".join(padded) + one_line(last, room))


def listing(page: "Page[T]", json: bool, headings: str, row: Callable[[T], Sequence[object]], empty: str) -> None:
    warn(page.warnings)
    if json:
        as_json(page)
    elif not page.items:
        note(empty)
    else:
        table(headings, map(row, page.items))
        if page.cursor:
            sys.stdout.flush()
            note(f"There are more. Raise --max, or go on with --cursor {page.cursor}")


def details(fields: Mapping[str, object]) -> None:
    """A field a line, leaving out those that are empty."""
    shown = {name: value for name, value in fields.items() if value not in (None, "")}
    width = max(map(len, shown)) + 2
    for name, value in shown.items():
        text = moment(value) if isinstance(value, datetime) else harmless(str(value))
        print(harmless(name).ljust(width) + text.replace("\n", "\n" + " " * width))


def moment(instant: datetime, zone: tzinfo | None = None) -> str:
    return f"{instant.astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}"


def relative(instant: datetime) -> str:
    """`5m ago`, or `in 1h30m`."""
    from datetime import UTC, timedelta

    from seams.records.durations import format_duration

    seconds = round((instant - datetime.now(UTC)).total_seconds())
    span = format_duration(timedelta(seconds=abs(seconds)))
    return "now" if not seconds else f"in {span}" if seconds > 0 else f"{span} ago"


def size(count: int) -> str:
    power = min(4, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{count} B"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
