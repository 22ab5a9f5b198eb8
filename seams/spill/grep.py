"""Searching a stream for a pattern, bounded in time, in the length of a line and in the number of matches."""

import time

import regex

from seams.records.patterns import compile_pattern

MAX_SECONDS = 10.0
MAX_MATCHES = 1000
MAX_LINE = 2**20
SHOWN = 1000


class Grep:
    def __init__(self, pattern: str, first_line: int = 1) -> None:
        self._pattern = compile_pattern(pattern, regex.MULTILINE)
        self._deadline = time.monotonic() + MAX_SECONDS
        self._found: dict[int, str] = {}
        self._rest = b""
        self._line = first_line
        self._stopped: str | None = None

    def feed(self, data: bytes) -> bool:
        """False once a limit has stopped it. A line longer than `MAX_LINE` is searched in pieces."""
        data = self._rest + data
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > MAX_LINE:
            cut = len(data)
        self._rest = data[cut:]
        self._search(data[:cut])
        return not self._stopped

    def finish(self) -> bytes:
        if not self._stopped:
            self._search(self._rest)
        lines = [f"{number}:{text}\n" for number, text in self._found.items()]
        return "".join([*lines, *([f"[{self._stopped}]\n"] if self._stopped else [])]).encode()

    def _search(self, data: bytes) -> None:
        text, position = data.decode(errors="replace").replace("\r\n", "\n"), 0
        try:
            while position < len(text) and (match := self._find(text, position)):
                start = text.rfind("\n", position, match.start()) + 1 or position
                if start == len(text):
                    break
                end = found if (found := text.find("\n", start)) >= 0 else len(text)
                self._line += text.count("\n", position, start)
                # Searching the whole text is quick, but a match in it may run over a line's end.
                if inside := self._find(line := text[start:end], 0):
                    if len(self._found) == MAX_MATCHES:
                        self._stopped = self._stop(f"at {MAX_MATCHES} matches", "Narrow")
                        return
                    self._found.setdefault(self._line, _around(line, inside.start()))
                self._line, position = self._line + (end < len(text)), end + 1
            self._line += text.count("\n", position)
        except TimeoutError:
            self._stopped = self._stop(f"after {MAX_SECONDS:g} s", "Simplify")

    def _stop(self, when: str, remedy: str) -> str:
        return f"The search stopped {when}. {remedy} the pattern, or search on in the lines {self._line}:"

    def _find(self, text: str, position: int) -> regex.Match[str] | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return self._pattern.search(text, position, concurrent=True, timeout=left)


def _around(line: str, position: int) -> str:
    start = max(0, min(position - SHOWN // 4, len(line) - SHOWN))
    return ("…" if start else "") + line[start : start + SHOWN] + ("…" if start + SHOWN < len(line) else "")
