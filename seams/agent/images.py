"""A turn's images, on their way to the spill store and from there to the model.

None of them fails a turn. One that cannot be shown is left out, and the model is told why.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

from seams.errors import NotFound, SeamsError
from seams.ledger import Ledger, artifacts
from seams.records.images import MAX_IMAGES, first_shown
from seams.records.messages import AssistantMessage, Image, Message, without_images
from seams.spill.definition import SpillStore
from seams.spill.images import get_image, put_image
from seams.tools.definition import ToolResult, Turn

log = logging.getLogger(__name__)

_STORE_FAILED = "the spill store failed"


async def store_images(turn: Turn, result: ToolResult) -> tuple[ToolResult, list[Image]]:
    """The result, with a note on those of its images that are not stored, and those that are."""
    stored: list[Image] = []
    why = f"a result may have {MAX_IMAGES}"
    try:
        for file in result.images[:MAX_IMAGES]:
            stored.append(await put_image(turn.ctx[SpillStore], file))
    except SeamsError as error:
        log.warning("An image of %s could not be stored: %s", turn.run_id, error)
        why = _STORE_FAILED
    if stored:
        await turn.ctx[Ledger].insist(artifacts.add_images, turn.run_id, stored)
    if len(stored) < len(result.images):
        note = f"[Only the first {len(stored)} of {len(result.images)} images are shown: {why}.]"
        result = replace(result, text=f"{result.text}\n{note}")
    return result, stored


def _sizes_by_step(messages: Sequence[Message]) -> list[list[int]]:
    steps: list[list[int]] = [[]]
    for message in messages:
        if isinstance(message, AssistantMessage):
            steps.append([])
        else:
            steps[-1] += [image.size for image in message.images]
    return steps


class ImageLoader:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._before: dict[str, bytes] = {}
        self._loaded: dict[str, bytes] = {}
        """Those of the latest request by locator, as `_before` has those of the one before it."""
        self._store_failed = False

    async def load(self, messages: list[Message]) -> list[Message]:
        """The messages with their images' bytes, or with a note in the place of an image."""
        self._before, self._loaded, self._store_failed = self._loaded, {}, False
        if not any(message.images for message in messages if not isinstance(message, AssistantMessage)):
            return messages
        too_old, loaded = first_shown(_sizes_by_step(messages)), list(messages)
        for index, message in enumerate(messages):
            if isinstance(message, AssistantMessage) or not message.images:
                continue
            old, shown = message.images[:too_old], message.images[too_old:]
            too_old -= len(old)
            troubles = [(image, await self._fetch(image)) for image in shown]
            images = [each.model_copy(update={"data": self._loaded.get(each.locator)}) for each in shown]
            loaded[index] = message.model_copy(update={"images": [*old, *images]})
            for image, why in [*((each, "a request has room for only the latest") for each in old), *troubles]:
                if why:
                    loaded[index] = without_images(loaded[index], why, [image])
        return loaded

    async def _fetch(self, image: Image) -> str | None:
        """Why it cannot be had, if it cannot. A store that fails is waited for only once a request."""
        if image.locator in self._before:
            self._loaded[image.locator] = self._before[image.locator]
        elif not self._store_failed:
            try:
                self._loaded[image.locator] = await get_image(self._turn.ctx[SpillStore], image)
            except NotFound:
                return "it is no longer in the spill store"
            except SeamsError as error:
                log.warning("An image of %s could not be read: %s", self._turn.run_id, error)
                self._store_failed = True
        return None if image.locator in self._loaded else _STORE_FAILED
