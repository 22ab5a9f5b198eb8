"""The images of a message, from its request to the spill store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from seams.errors import SeamsError, Unavailable
from seams.ledger import artifacts
from seams.records.images import MAX_IMAGE_BYTES, ImageFile, ImageSpec, check_total, decoded
from seams.records.messages import Image
from seams.records.options import TurnSpec
from seams.spill.images import put_image

from .backend import Backend


@asynccontextmanager
async def stored_images(service: Backend, spec: TurnSpec) -> AsyncIterator[None]:
    """Within it, `spec` names its images by locator. Those that the ledger has not taken by its end are discarded."""
    files = [await _file(service, each, each.name or f"image {number}") for number, each in enumerate(spec.images, 1)]
    check_total(files)
    stored: list[Image] = []
    try:
        for file in files:
            stored.append(await put_image(service.store, file))
        if stored:
            spec.images = [ImageSpec(**each.model_dump()) for each in stored]
        yield
    except SeamsError as error:
        # Not while a commit is in doubt, since it may yet take them.
        if not isinstance(error, Unavailable) or len(stored) < len(files):
            await _discard(service, stored)
        raise
    await _discard(service, stored)  # a request that is repeated under its key makes nothing new


async def _file(service: Backend, image: ImageSpec, name: str) -> ImageFile:
    if image.locator is None:
        return ImageFile.of(decoded(image.data or "", name), name)
    spill = await service.spill.open(image.locator)
    return ImageFile.of(b"".join([piece async for piece in spill.read(0, MAX_IMAGE_BYTES + 1)]), name)


async def _discard(service: Backend, stored: list[Image]) -> None:
    if stored:
        with suppress(Unavailable):
            await service.ledger.awrite(artifacts.discard_unless_added, stored)
