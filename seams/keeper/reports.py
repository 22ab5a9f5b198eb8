"""What a relay says, within its stderr, about the command that it runs out of the keeper's sight."""

from seams.keeper.protocol import Message

LONGEST_PREAMBLE = 4096


class Reports:
    """A report is a NUL, the relay's token, and a line: `began`, then `exit_code N` or `signal N`."""

    def __init__(self, token: str) -> None:
        self.began = False
        self.status: Message | None = None
        self._opening = b"\0" + token.encode()
        self._held = b""

    def strip(self, data: bytes) -> bytes:
        """The command's own part of `data`. What may be the start of a report is held until more arrives."""
        data, self._held, own = self._held + data, b"", b""
        while (start := data.find(self._opening)) >= 0 and (end := data.find(b"\n", start)) >= 0:
            own += data[:start] if self.began else b""
            match data[start + len(self._opening) : end].decode(errors="replace").split():
                case ["began"]:
                    self.began = True
                case ["exit_code" | "signal" as kind, number] if number.isdecimal():
                    self.status = {kind: int(number)}
            data = data[end + 1 :]
        if not self.began:
            self._held = data[-LONGEST_PREAMBLE:]
            return b""
        start = data.rfind(b"\0", -len(self._opening) - 32)
        if start >= 0 and self._opening.startswith(data[start : start + len(self._opening)]):
            data, self._held = data[:start], data[start:]
        return own + data

    def rest(self) -> bytes:
        """What is still held at the end. If the command never began, this is the relay's explanation."""
        return self._held
