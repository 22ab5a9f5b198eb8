"""Hiding secrets in a stream. The result does not depend on where the stream is cut into chunks."""

import re
from collections.abc import Iterable

MASK = b"***"


class Masker:
    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._secrets: list[bytes] = []
        self._held = b""
        self.add(secrets)

    def add(self, secrets: Iterable[bytes]) -> None:
        self._secrets = sorted({*self._secrets, *filter(None, secrets)}, key=len, reverse=True)

    def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """Holds back an end that could be the beginning of a secret."""
        data = self._held + data
        safe = len(data) if last else min((_open_end(data, each) for each in self._secrets), default=len(data))
        parts, done = [], 0
        if present := [secret for secret in self._secrets if secret in data]:
            for match in re.finditer(b"|".join(map(re.escape, present)), data):
                if match.start() >= safe:
                    break
                parts += [data[done : match.start()], MASK]
                done = match.end()
        if done > safe:
            # The end that was held back began inside a whole secret, so the rest is looked at afresh.
            self._held = b""
            return b"".join(parts) + self.feed(data[done:])
        self._held = data[safe:]
        return b"".join([*parts, data[done:safe]])


def _open_end(data: bytes, secret: bytes) -> int:
    """Where the longest end of `data` starts that is a beginning of `secret`, and not all of it."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)
