"""Fits a history to the model that is asked, and amends a request that its server refuses for a reason that is known.

A log is never rewritten, so what a server refuses in it would otherwise end the session for good.
"""

import re
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from seams.llm.definition import ErrorCode, LlmError, LlmRequest
from seams.records.messages import (
    TAKES_NO_IMAGES,
    AssistantMessage,
    Image,
    Maker,
    Message,
    without_images,
)

MAX_REFUSED_IMAGES = 1000
REFUSED = "the model's server refused it"

_ABOUT_PRIVATE_FIELDS = re.compile(
    r"signature|thinking|reasoning|encrypted|extra_content|bound to a different|phase|item with id|not persisted"
    r"|(property|field|inputs?|parameter).{0,80}(unsupported|not permitted)|extra_forbidden|unknown (field|parameter)",
    re.IGNORECASE,
)
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal|mmproj", re.IGNORECASE)
_TAKES_NO_IMAGES = re.compile(
    r"(not|n't|no endpoints found that) support\w* (image|vision|multi)|not a multi-?modal|unknown variant .image"
    r"|(images?|image.inputs?|image_url|vision) (is|are) (not|only) supported|missing data required for image"
    r"|content.{0,20} must be a string",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Quirk:
    """A way in which some servers of a protocol want a request to differ."""

    refusal: str
    """A pattern of the words with which a server asks for it."""
    known: str | None = None
    """A pattern of `MODEL at URL`, for those that need not be left to ask."""


@dataclass(frozen=True, kw_only=True)
class Attempt(LlmRequest):
    """A request as it is to be sent: with no private fields of other models, and only with images that can be shown."""

    maker: Maker
    quirks: frozenset[Quirk] = frozenset()
    refused_images: tuple[str, ...] = ()
    takes_images: bool = True


class Recovery:
    def __init__(self, url: str, quirks: Collection[Quirk]) -> None:
        self._url, self._quirks = url, quirks
        self._learned: dict[str, frozenset[Quirk]] = {}
        self._refused_images: deque[str] = deque(maxlen=MAX_REFUSED_IMAGES)
        self.text_only: set[str] = set()
        """The models that have said that they take no images."""

    def first(self, request: LlmRequest, takes_images: bool) -> Attempt:
        maker = Maker(url=self._url, model=request.model)
        if request.model not in self._learned:
            name = f"{request.model} at {self._url}"
            self._learned[request.model] = frozenset(q for q in self._quirks if q.known and re.search(q.known, name))
        messages = _own(request.messages, maker)
        if images := _images(messages):
            messages = _without(messages, images * (not takes_images), TAKES_NO_IMAGES)
            messages = _without(messages, [each for each in images if each.locator in self._refused_images], REFUSED)
            messages = _without(messages, [each for each in images if not each.data], "it could not be loaded")
        fields = {name: getattr(request, name) for name in LlmRequest.__dataclass_fields__}
        fields["messages"] = messages
        return Attempt(**fields, maker=maker, quirks=self._learned[request.model])

    def after(self, attempt: Attempt, error: LlmError) -> Attempt | None:
        """What to send instead, if anything. Each amendment is made at most once, so this comes to an end."""
        images, about_images = _images(attempt.messages), _ABOUT_IMAGES.search(error.body)
        # llama.cpp and Ollama refuse an image with a 500.
        if error.code is not ErrorCode.BAD_REQUEST and not (error.code is ErrorCode.SERVER and images and about_images):
            return None
        asked = {quirk for quirk in self._quirks if re.search(quirk.refusal, error.body, re.IGNORECASE)}
        if asked - attempt.quirks:
            return replace(attempt, quirks=attempt.quirks | asked)
        if not (images and about_images) and _ABOUT_PRIVATE_FIELDS.search(error.body):
            plain = [_plain(message) for message in attempt.messages]
            if plain != attempt.messages:
                return replace(attempt, messages=plain, maker=attempt.maker.model_copy(update={"afresh": True}))
        if not images:
            return None
        if _TAKES_NO_IMAGES.search(error.body):
            return replace(attempt, messages=_without(attempt.messages, images, TAKES_NO_IMAGES), takes_images=False)
        # A server seldom says which image it means. It has taken those before its last answer, so they go last.
        answers = [index for index, each in enumerate(attempt.messages) if isinstance(each, AssistantMessage)]
        suspects = _images(attempt.messages[max(answers, default=0) :]) or images
        refused = (*attempt.refused_images, *(image.locator for image in suspects))
        return replace(attempt, messages=_without(attempt.messages, suspects, REFUSED), refused_images=refused)

    def accepted(self, attempt: Attempt) -> None:
        """Keep what made this one work, so that the next request is right the first time."""
        self._learned[attempt.model] |= attempt.quirks
        self._refused_images.extend(attempt.refused_images)
        if not attempt.takes_images:
            self.text_only.add(attempt.model)


def _own(history: Sequence[Message], maker: Maker) -> list[Message]:
    """Private fields go back only to the model that made them, and only from its last fresh start on.

    A block that names no maker is taken for the model's own until its server refuses it.
    """
    messages: list[Message] = []
    void = False
    for message in reversed(history):
        made = message.blocks[0].maker if isinstance(message, AssistantMessage) and message.blocks else None
        foreign = made is not None and (made.url, made.model) != (maker.url, maker.model)
        messages.append(_plain(message) if void or foreign else message)
        void |= made is not None and made.afresh and not foreign
    return messages[::-1]


def _plain(message: Message) -> Message:
    if not isinstance(message, AssistantMessage) or not any(block.extra for block in message.blocks):
        return message
    return AssistantMessage(blocks=[block.model_copy(update={"extra": {}}) for block in message.blocks])


def _images(messages: Sequence[Message]) -> list[Image]:
    return [image for each in messages if not isinstance(each, AssistantMessage) for image in each.images]


def _without(messages: Sequence[Message], images: Sequence[Image], why: str) -> list[Message]:
    return [without_images(message, why, images) for message in messages]
