"""A conversation with a model, in no provider's format."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from seams.records.base import Record

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""What every provider that takes images takes."""
TAKES_NO_IMAGES = "this model takes no images"

Reasoning = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
"""How hard a model is to think. Each model takes only some of these."""


class Maker(Record):
    """The model that made a block."""

    url: str
    model: str
    afresh: bool = False
    """Its server had refused the `extra` of the blocks before, so it was asked without, and is from here on."""


class _Block(Record):
    extra: dict[str, Any] = {}
    """What a provider attached, such as a signature, keyed by adapter. It goes back only to the block's maker."""
    maker: Maker | None = None


class TextBlock(_Block):
    type: Literal["text"] = "text"
    text: str


class ReasoningBlock(_Block):
    type: Literal["reasoning"] = "reasoning"
    text: str


class CallBlock(_Block):
    type: Literal["tool-call"] = "tool-call"
    id: str
    name: str
    arguments: str
    """The raw JSON, as the model wrote it."""


Block = Annotated[TextBlock | ReasoningBlock | CallBlock, Field(discriminator="type")]


class Finish(StrEnum):
    STOP = "stop"
    TOOL_CALLS = "tool-calls"
    LENGTH = "length"
    REFUSAL = "refusal"


class Image(Record):
    """A picture in the spill store. The log holds this reference, and never the bytes."""

    locator: str
    media_type: str
    """One of `IMAGE_TYPES`."""
    name: str = ""
    """What people call it, such as its file's name."""
    size: int = 0
    """In bytes."""
    data: bytes | None = Field(default=None, exclude=True, repr=False)
    """Loaded for a request. Without them, an adapter tells the model that the image was left out."""


class UserMessage(Record):
    role: Literal["user"] = "user"
    text: str
    images: list[Image] = []


class AssistantMessage(Record):
    role: Literal["assistant"] = "assistant"
    blocks: list[Block]

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, TextBlock))

    @property
    def calls(self) -> list[CallBlock]:
        return [block for block in self.blocks if isinstance(block, CallBlock)]


class ToolMessage(Record):
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    is_error: bool = False
    images: list[Image] = []


Message = UserMessage | AssistantMessage | ToolMessage


def without_images(message: Message, why: str, only: Sequence[Image] | None = None) -> Message:
    """With a note for the model in the place of each image, or of each that is among `only`."""
    if isinstance(message, AssistantMessage) or not message.images:
        return message
    kept = [] if only is None else [image for image in message.images if image not in only]
    notes = [
        f"[The image {' '.join(filter(None, (image.name, image.locator)))} ({image.media_type}) was left out: {why}.]"
        for image in message.images
        if image not in kept
    ]
    return message.model_copy(update={"text": "\n".join(filter(None, [message.text, *notes])), "images": kept})


class ToolSchema(Record):
    name: str
    description: str
    parameters: dict[str, Any]
