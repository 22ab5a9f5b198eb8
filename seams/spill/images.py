"""Images in the spill store. Each is a spill of one segment, however small, so that no byte of it is in the ledger."""

from seams.domain.previews import locator_of, new_spill_id, spill_id_of
from seams.ledger.artifacts import Segment
from seams.records.images import ImageFile
from seams.records.messages import Image
from seams.spill.capture import key_of
from seams.spill.definition import SpillStore


async def put_image(store: SpillStore, file: ImageFile) -> Image:
    """The caller enters it in the ledger, with `spills.add_images`, or has it discarded."""
    image = Image(locator=locator_of(new_spill_id()), media_type=file.media_type, name=file.name, size=len(file.data))
    await store.put(_key(image), file.data)
    return image


async def get_image(store: SpillStore, image: Image) -> bytes:
    return await store.get(_key(image), 0, image.size)


def _key(image: Image) -> str:
    return key_of(Segment(spill_id_of(image.locator), 0, image.size, 0))
