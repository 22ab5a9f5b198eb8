"""Images that a model is shown: what one must be, and which of a conversation's go with a request."""

import re
import struct
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, model_validator

from seams.errors import InvalidInput, TooLarge
from seams.records.base import Line, Request
from seams.records.messages import Image

MAX_IMAGE_BYTES = 15 * 2**18
"""5 MiB in base64. With the next two, what the large providers all take."""
MAX_SIDE = 8000
MAX_IMAGES = 20
MAX_MESSAGE_BYTES = 5 * 2**20
"""Of a user's message, whose images travel in base64 in one request to the API."""
MAX_REQUEST_BYTES = 12 * 2**20

_SIGNS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SHRINK = "Crop it, or scale it down, as ImageMagick does with `convert FILE -resize '2000x2000>' small.jpg`."


def media_type_of(data: bytes) -> str | None:
    """By its first bytes. Providers refuse an image whose stated type is not its real one."""
    return next((type for type, sign in _SIGNS.items() if re.match(sign, data, re.DOTALL)), None)


@dataclass(frozen=True)
class ImageFile:
    """An image that has not been stored yet. Make one with `of`."""

    data: bytes = field(repr=False)
    media_type: str
    name: str
    width: int
    height: int

    @classmethod
    def of(cls, data: bytes, name: str = "image") -> Self:
        """Raises `InvalidInput` or `TooLarge` for one that models would refuse."""
        if not (type := media_type_of(data)):
            raise InvalidInput(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")
        if len(data) > MAX_IMAGE_BYTES:
            raise TooLarge(f"{name} is over {MAX_IMAGE_BYTES / 2**20:g} MiB, the limit of an image. {_SHRINK}")
        try:
            width, height = _measure(data, type)
        except (struct.error, LookupError):
            width = height = 0
        if not (width and height):
            raise InvalidInput(f"{name} is a damaged or unfinished image.")
        if max(width, height) > MAX_SIDE:
            raise TooLarge(f"{name} has {width}x{height} pixels, and the limit is {MAX_SIDE} a side. {_SHRINK}")
        return cls(data, type, name[-200:], width, height)

    @property
    def caption(self) -> str:
        return f"[Image: {self.name}, {self.media_type}, {self.width}x{self.height} pixels]"


def _measure(data: bytes, type: str) -> tuple[int, ...]:
    """Width and height, or zeros for a file that lacks its end."""
    if type == "image/png":
        return struct.unpack_from(">II", data, 16) if b"IEND" in data else (0, 0)
    if type == "image/gif":
        return struct.unpack_from("<HH", data, 6)
    if type == "image/webp":
        return _measure_webp(data) if len(data) >= 8 + int.from_bytes(data[4:8], "little") else (0, 0)
    at = 2
    for _ in range(10_000):
        if (marker := data[at + 1]) in _FRAME_MARKERS:
            return struct.unpack_from(">HH", data, at + 5)[::-1] if data.find(b"\xff\xd9", at) > 0 else (0, 0)
        at += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    return 0, 0


def _measure_webp(data: bytes) -> tuple[int, ...]:
    if data[12:16] == b"VP8X":
        return tuple(1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
    if data[12:16] == b"VP8L":
        [bits] = struct.unpack_from("<I", data, 21)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))


class ImageSpec(Request):
    """An image of a message: its `data`, or the `locator` of a kept file. A bare string is one of the two."""

    data: str | None = Field(default=None, repr=False)
    """In base64, or as a `data:` URL. The service stores it, and keeps a locator in its place."""
    locator: Line | None = None
    name: Line | None = None
    media_type: Line | None = None
    """The service finds this and `size` in the bytes."""
    size: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_string(cls, value: Any) -> Any:
        return {"locator" if value.startswith("spill://") else "data": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.data is None) == (self.locator is None):
            raise ValueError("give either data or a locator")
        return self

    def stored(self) -> Image:
        """Of one that the service has put in the spill store."""
        return Image(**self.model_dump(exclude_none=True))


def decoded(data: str, name: str) -> bytes:
    try:
        return b64decode("".join(re.sub(r"^data:[^,]{0,200},", "", data).split()), validate=True)
    except ValueError:
        raise InvalidInput(f"{name} is not in base64. Send the image itself, and not its path or URL.") from None


def check_total(files: Sequence[ImageFile]) -> None:
    if sum(len(each.data) for each in files) > MAX_MESSAGE_BYTES:
        raise TooLarge(
            f"A message's images may have {MAX_MESSAGE_BYTES >> 20} MiB in all. Send some in another message."
        )


def first_shown(steps: Sequence[Sequence[int]]) -> int:
    """Of a conversation's images, given as the sizes of each step's, the first that still goes with a request.

    The older half goes at once, so that the start of the request, which providers cache, seldom changes.
    """
    sizes: list[int] = []
    first = 0

    def over(share: int) -> bool:
        return len(sizes) - first > MAX_IMAGES // share or sum(sizes[first:]) > MAX_REQUEST_BYTES // share

    for step in filter(None, steps):
        sizes += step
        if over(1):
            while over(2 if first < len(sizes) - len(step) else 1):
                first += 1
    return first
