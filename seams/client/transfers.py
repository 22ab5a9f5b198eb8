"""Sending local files to the service, and laying a run's kept files out here. Neither holds a file in memory."""

import os
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from seams.client import streams
from seams.client.connection import Connection, segment
from seams.domain.previews import spill_id_of
from seams.errors import InvalidInput
from seams.records.base import storable
from seams.records.files import Entry, KeptFile, Upload
from seams.records.images import MAX_IMAGE_BYTES, ImageFile, check_total
from seams.workspace.folders import Folder, entry_of, pieces

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def _gathered(paths: Paths, tell: Callable[[str], None]) -> dict[str, tuple[Entry, Iterator[bytes]]]:
    """A relative path keeps its place in the run's folder. One from elsewhere keeps only its last name."""
    found = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        inside = not path.anchor and ".." not in path.parts
        place, real = path.parts if inside else (Path(os.path.abspath(path)).name,), Path(os.path.realpath(path))
        try:
            listing = Folder(real).listing() if real.is_dir() else None
            if listing and listing.remark:
                tell(listing.remark)
            for entry in listing.entries if listing else ():
                moved = entry.model_copy(update={"path": "/".join([*place, entry.path])})
                found[moved.path] = moved, Folder(real).read(entry.path, entry.bytes)
            if place and not (listing and listing.entries):
                entry = entry_of("/".join(place), real.stat())
                found[entry.path] = entry, Folder(real.parent).read(real.name, entry.bytes)
        except OSError as error:
            raise InvalidInput(f"Cannot upload {path}: {error.strerror}.") from None
    if not found:
        raise InvalidInput("There is nothing to upload: the folder is empty.")
    return found


def _contents(paths: Paths) -> dict[str, object]:
    """What tells one upload from another. Not the files' times, which differ in each checkout."""
    found: dict[str, object] = {}
    for path, (entry, chunks) in _gathered(paths, lambda remark: None).items():
        digest = sha256()
        for chunk in chunks:
            digest.update(chunk)
        found[path] = [entry.type, entry.target, digest.hexdigest()]
    return found


async def upload(api: Connection, paths: Paths, key: str | None = None) -> str:
    """The id of a run that holds the files."""
    found = (await api.blocking(partial(_gathered, paths, api.tell))).values()
    listed = Upload.parse({"files": [entry for entry, _ in found]}).model_dump(mode="json", exclude_defaults=True)
    asked = await api.blocking(partial(_contents, paths)) if key else None
    run = await api.create("/uploads", listed, key and f"upload:{key}", asked)
    unsent, offset = pieces(chunk for _, chunks in found for chunk in chunks), 0
    while run["state"] != "succeeded" and (piece := await api.blocking(partial(next, unsent, b""))):
        run, offset = await api.call("PUT", f"/uploads/{run['id']}/{offset}", piece), offset + len(piece)
    return str(run["id"])


def images(given: Any) -> list[Any]:
    """For the API: of each file or its bytes, the data. A locator, a `data:` URL or a mapping is passed on."""
    entries, files = [], []
    for number, each in enumerate([given] if isinstance(given, str | bytes | os.PathLike) else given, 1):
        if isinstance(each, os.PathLike) or (isinstance(each, str) and not each.startswith(("spill://", "data:"))):
            files.append(_image_in(Path(each)))
        elif isinstance(each, bytes):
            files.append(ImageFile.of(each, f"image {number}"))
        else:
            entries.append(each)
            continue
        entries.append({"data": b64encode(files[-1].data).decode(), "name": files[-1].name})
    check_total(files)
    return entries


def _image_in(path: Path) -> ImageFile:
    try:
        with path.open("rb") as file:
            return ImageFile.of(file.read(MAX_IMAGE_BYTES + 1), storable(path.name))
    except OSError as error:
        raise InvalidInput(f"Cannot read the image {path!s:.200}: {error.strerror}. Give a local file.") from None


async def download(api: Connection, kept: Sequence[KeptFile], folder: Folder) -> None:
    """A run's files lie end to end in one spill, so one request brings them all."""
    locator = next((each.locator for each in kept if each.locator and each.bytes), None)
    with folder.unpacking([each.entry() for each in kept]) as feed:
        await api.blocking(partial(feed, b""))
        if locator:
            path = f"/spills/{segment(spill_id_of(locator.partition('-')[0]))}"
            async with aclosing(streams.download(api, path, {}, {})) as chunks:
                async for chunk in chunks:
                    await api.blocking(partial(feed, chunk))
