"""Estimates a prompt's tokens, for a server that cuts one that is too long without saying so."""

import re

from seams.llm.definition import LlmRequest
from seams.records.messages import AssistantMessage, CallBlock, ReasoningBlock, UserMessage

TOKENS_A_MESSAGE = 8
TOKENS_A_TOOL = 20
TOKENS_AN_IMAGE = 768
"""What Ollama allows for one when it decides what to drop."""
FIRST_RATE = 2.0
LEAST_RATE, MOST_RATE = 1.0, 3.0

_PIECE = re.compile(r"[A-Z]?[a-z]{1,8}|[A-Z]{1,2}|[!-/:-@\[-`{-~]{1,2}|\s{2,8}|[^ ]")
_WIDE = re.compile(r"[^\x00-\u07ff]")


class PromptSizer:
    """One model's. A wide character, as of Chinese, makes under one token for some models and up to three for others.

    So the rate for those starts high, and follows the server's counts.
    """

    def __init__(self) -> None:
        self._rate = FIRST_RATE

    def estimate(self, request: LlmRequest) -> int:
        narrow, wide = _measure(request)
        return round(narrow + wide * self._rate)

    def learn(self, request: LlmRequest, counted: int) -> None:
        """From a prompt that fitted. One with few wide characters says too little about them."""
        narrow, wide = _measure(request)
        if counted and wide * 2 > narrow:
            self._rate = min(max((counted - narrow) / wide, LEAST_RATE), MOST_RATE)


def _measure(request: LlmRequest) -> tuple[int, int]:
    """The tokens of all but the wide characters, and how many there are of those."""
    texts, images, under_way = [request.preamble], 0, True
    for message in reversed(request.messages):
        texts.append(message.text)
        if isinstance(message, AssistantMessage):
            texts += [each.arguments for each in message.blocks if isinstance(each, CallBlock)]
            # Chat templates keep the reasoning since the user last spoke, and drop the rest.
            texts += [each.text for each in message.blocks if under_way and isinstance(each, ReasoningBlock)]
        else:
            images += len(message.images)
            under_way &= not isinstance(message, UserMessage)
    text = " ".join(texts)
    wide = len(_WIDE.findall(text))
    framing = TOKENS_A_MESSAGE * (len(request.messages) + 1) + TOKENS_A_TOOL * len(request.tools)
    return len(_PIECE.findall(text)) - wide + framing + TOKENS_AN_IMAGE * images, wide
