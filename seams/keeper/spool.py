"""A process on disk: `KEY.record`, and `KEY.stdout` and `KEY.stderr` once it has written to them."""

import json
import os
from contextlib import suppress

from seams.keeper.masking import Masker
from seams.keeper.protocol import STREAMS, VERSION, Message, encode

RECORD_BYTES = 512
TAIL_BYTES = 64 * 1024
FLOOR_CHECK_BYTES = 1 << 20


def write_record(path: str, record: Message) -> None:
    """Records have one size and are overwritten in place, so that a full disk cannot refuse an exit."""
    file = os.open(f"{path}.record", os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        os.write(file, encode({"version": VERSION, **record}).ljust(RECORD_BYTES))
    finally:
        os.close(file)


def read_records(folder: str) -> dict[str, Message]:
    records: dict[str, Message] = {}
    for name in os.listdir(folder):
        key, _, kind = name.rpartition(".")
        if kind == "record":
            with open(os.path.join(folder, name), "rb") as file:
                try:
                    records[key] = json.load(file)
                except ValueError:  # The host lost power before the record reached the disk.
                    records[key] = {}
    return records


def remove(path: str) -> None:
    for kind in (*STREAMS, "record"):
        with suppress(FileNotFoundError):
            os.unlink(f"{path}.{kind}")


class Output:
    """One stream's file. Past the cap, the floor of free disk or a failed write, only a tail is kept, in memory."""

    def __init__(self, path: str, cap: int = 0, floor: int = 0, masker: Masker | None = None) -> None:
        self.path = path
        self.masker = masker
        self.size = 0
        self.left_out = 0
        self.unwritten = b""
        """The end of a closed stream, if the disk had no room for it."""
        self._floor = floor
        self._tail_limit = min(TAIL_BYTES, cap // 2)
        self._head_limit = cap - self._tail_limit
        self._tail = b""
        self._file: int | None = None
        self._next_check = FLOOR_CHECK_BYTES
        self._why: str | None = None

    def write(self, data: bytes, *, last: bool = False) -> None:
        if self.masker:
            data = self.masker.feed(data, last=last)
        if self._why is None and self.size >= self._next_check and self._file is not None:
            self._next_check = self.size + FLOOR_CHECK_BYTES
            disk = os.fstatvfs(self._file)
            if disk.f_bavail * disk.f_frsize < self._floor:
                self._why = "free disk fell below SEAMS_DISK_FLOOR"
        if self._why is None:
            data = data[self._append(data[: self._head_limit - self.size]) :]
        if data:
            self._why = self._why or "the output passed SEAMS_OUTPUT_CAP"
            tail = self._tail + data
            excess = max(0, len(tail) - self._tail_limit)
            self._tail, self.left_out = tail[excess:], self.left_out + excess

    def close(self) -> None:
        if self.masker:
            self.write(b"", last=True)
            self.masker = None
        note = f"\n[seams: {self.left_out} bytes left out here: {self._why}]\n" if self.left_out else ""
        end, self._tail = note.encode() + self._tail, b""
        self.unwritten = end[self._append(end) :]
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def end(self) -> bytes:
        """The last few KiB of a closed stream."""
        with suppress(OSError), open(self.path, "rb") as file:
            file.seek(max(0, self.size - 8192))
            return file.read() + self.unwritten
        return self.unwritten

    def _append(self, data: bytes) -> int:
        written = 0
        try:
            while written < len(data):
                if self._file is None:
                    self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                written += os.write(self._file, data[written:])
        except OSError as error:
            self._why = self._why or f"the spool could not be written ({error.strerror})"
        self.size += written
        return written
