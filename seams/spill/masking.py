"""Masking a stream whose start is stored already, under secrets that may have changed since.

This is for a spool that holds the secrets themselves, as that of a keeper which does not mask. Masking it afresh could
give other bytes than those stored, and the rest would then begin at the wrong place. So the spool is laid beside what
is stored. That shows where the stored part ends, and what each of its masks stood for, which stays hidden in the rest.
"""

import re
from collections.abc import Iterable

from seams.keeper.masking import MASK, Masker

ANCHOR = 200
"""So much of what follows a mask is looked for in the spool."""
LONGEST_GAP = 128 * 1024
_SHORTEST_GAP = 4
_MASKS = re.compile(rb"\*{3,}")


class Alignment:
    """Give it stored bytes while it is `hungry`. `feed` returns the stored bytes and then the rest, masked."""

    def __init__(self, secrets: Iterable[bytes], stored_size: int) -> None:
        self._secrets = set(secrets)
        self._raw, self._stored = bytearray(), bytearray()
        self._to_come, self._abandoned = stored_size, False
        self._masker: Masker | None = None

    @property
    def hungry(self) -> bool:
        return not self._abandoned and self._to_come > 0 and len(self._stored) < 2 * ANCHOR

    def give(self, stored: bytes) -> None:
        self._stored += stored
        self._to_come -= len(stored)

    def abandon(self) -> None:
        """The stored part cannot be had. Nothing more comes out, since it may hold a secret that is not known."""
        self._abandoned = True
        self._raw.clear()

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        if self._abandoned:
            return b""
        if self._masker:
            return self._masker.feed(data, last=last)
        self._raw += data
        matched = bytearray()
        while self._stored and self._raw and not self.hungry and (step := self._next_step(last)):
            matched += self._stored[: step[0]]
            del self._stored[: step[0]], self._raw[: step[1]]
        if not self._stored and self._to_come <= 0:
            self._masker = Masker(self._secrets)
            matched += self._masker.feed(bytes(self._raw), last=last)
            self._raw.clear()
        return bytes(matched)

    def _next_step(self, last: bool) -> tuple[int, int] | None:
        """How many stored bytes stand for how many of the spool. None if that takes more of the spool."""
        masks = _MASKS.search(self._stored, 0, len(self._raw) + ANCHOR)
        if not masks or masks.start():
            plain = masks.start() if masks else len(self._stored) - (len(MASK) if self._to_come > 0 else 0)
            return (min(plain, len(self._raw)),) * 2
        stars = masks.end()
        gap = self._gap(masks[0], bytes(self._stored[stars : stars + ANCHOR]).partition(MASK)[0], last)
        return None if gap is None else (stars, gap)

    def _gap(self, stars: bytes, anchor: bytes, last: bool) -> int | None:
        """The length of what the stars stand for: a known secret, themselves, or all up to what follows them."""
        raw = self._raw
        for known in [*(sorted(self._secrets, key=len, reverse=True) if stars == MASK else ()), stars]:
            if raw.startswith(known + anchor):
                return len(known)
            if not last and len(raw) < len(known + anchor) and (known + anchor).startswith(raw):
                return None
        if (end := raw.find(anchor or b"\n", _SHORTEST_GAP, LONGEST_GAP)) < 0:
            if not last and len(raw) < LONGEST_GAP:
                return None
            if anchor:
                return min(len(stars), len(raw))  # what is stored does not come from this spool as it is
            end = min(len(raw), LONGEST_GAP)
        if len(secret := bytes(raw[:end] if stars == MASK else raw[:end].strip(b"*"))) >= _SHORTEST_GAP:
            self._secrets.add(secret)
        return end
