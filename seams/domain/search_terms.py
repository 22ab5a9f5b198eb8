"""The terms by which a text is found: its words without case or accents, and each character of a script without spaces.

Both databases' indexes split ASCII well by themselves, so only other text needs terms of its own.
"""

import re
import unicodedata
from bisect import bisect_left
from dataclasses import dataclass

MAX_WORDS = 32
SNIPPET, LEAD = 200, 60

# Thai, Lao, Burmese, Khmer, kana and Chinese characters
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_TERM = re.compile(rf"[^\W_{_UNSPACED}]+|[^\W_]")
_RUN = re.compile(rf"(?:(?=\w)[{_UNSPACED}]){{2,}}")
_ACCENT = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652]")
# Unicode has these as letters of their own, and not as a letter and a mark.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}


def folded(text: str) -> str:
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _PLAIN.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", text)


def further_terms(text: str) -> list[str]:
    """Those that an index would not find in the text by itself, each once."""
    pieces = dict.fromkeys(piece for piece in text.split() if not piece.isascii())
    return [term for term in dict.fromkeys(_TERM.findall(folded(" ".join(pieces)))) if term not in pieces]


@dataclass(frozen=True)
class Wanted:
    terms: list[str]
    """Each is the start of a word, or if it is one character, a whole one."""
    runs: list[str]
    """Characters of a script without spaces, which must stand together as they were typed."""

    @classmethod
    def of(cls, query: str) -> "Wanted":
        terms = list(dict.fromkeys(_TERM.findall(folded(query))))
        return cls(terms[:MAX_WORDS], _RUN.findall(query)[:MAX_WORDS])

    def snippet(self, text: str) -> str:
        """The part of a matching text around the first term."""
        start = max(0, self._place_in(text) - LEAD)
        end = start + SNIPPET
        return ("…" if start else "") + " ".join(text[start:end].split()) + ("…" if text[end:] else "")

    def _place_in(self, text: str) -> int:
        if self.runs:
            return text.find(self.runs[0])
        found = re.search(rf"(?<![a-z0-9]){re.escape(self.terms[0])}", folded(text))
        # Folding changes lengths, so this looks for the beginning of the text that folds to what precedes the match.
        return bisect_left(range(len(text)), found.start(), key=lambda end: len(folded(text[:end]))) if found else 0
