"""What an outside agent is sent as a prompt: its new messages, and before them what it may not remember of the log."""

import base64
import json
from typing import Any

from acp import schema

from seams.agent.acp.permissions import Grant
from seams.agent.compaction import transcript
from seams.agent.images import ImageLoader
from seams.domain.history import History
from seams.records.messages import (
    TAKES_NO_IMAGES,
    AssistantMessage,
    Image,
    Message,
    ToolMessage,
    UserMessage,
    without_images,
)
from seams.tools.definition import Turn

TRANSCRIPT_TOKENS = 30_000
START = "start"
"""The call that stands for starting the agent, where that needs approval, and the prefix of its id."""

LOADED = "The agent goes on from its own state, with session/load."
NOT_OFFERED = "The agent offers no session/load, so it is given the transcript so far."
NOT_KEPT = "None of the agent's own state was kept, so it is given the transcript so far."
NOT_LOADED = "The agent could not load its own state, so it is given the transcript so far."
_NOTES = (LOADED, NOT_OFFERED, NOT_KEPT, NOT_LOADED)
"""They are for people."""

_WHOLE = "This conversation began before your present session. Here is its transcript so far."
_PART = "You were interrupted, and may not remember all of this. Here is the transcript of the latest part."
_GO_ON = "Go on from there."


def unsent(history: History, known: int) -> tuple[list[Message], list[Message]]:
    """What follows the event `known`: all up to the agent's last move, and the messages since."""
    messages = [message for seq, message in history.entries if seq > known and not _is_for_people(message)]
    cut = max((at + 1 for at, message in enumerate(messages) if not isinstance(message, UserMessage)), default=0)
    return messages[:cut], messages[cut:]


async def prompt_of(turn: Turn, history: History, known: int, grant: Grant | None, takes_images: bool) -> list[Any]:
    (earlier, new), blocks = unsent(history, known), list[Any]()
    if earlier:
        told = transcript(earlier, TRANSCRIPT_TOKENS)
        blocks.append(_text_block(f"{_PART if known else _WHOLE}\n\n<transcript>\n{told}\n</transcript>\n\n"))
    if grant:
        call = f"{grant[0].tool} {json.dumps(grant[0].arguments, ensure_ascii=False)}"
        news = "You were stopped while this call waited for permission, so it has not run. A person has allowed it"
        blocks.append(_text_block(f"{news}. Make exactly the same call again: {call}\n\n"))
    if not new:
        return [*blocks, _text_block(_GO_ON)]
    shown = await ImageLoader(turn).load(new) if takes_images else [without_images(m, TAKES_NO_IMAGES) for m in new]
    said = [message for message in shown if isinstance(message, UserMessage)]
    blocks.append(_text_block("\n\n".join(message.text for message in said)))
    images = (image for message in said for image in message.images)
    return blocks + [_image_block(image) for image in images]


def _text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def _image_block(image: Image) -> schema.ImageContentBlock:
    data = base64.b64encode(image.data or b"").decode()
    return schema.ImageContentBlock(type="image", data=data, mime_type=image.media_type)


def _is_for_people(message: Message) -> bool:
    if isinstance(message, AssistantMessage):
        return any(call.id.startswith(START) for call in message.calls)
    return message.call_id.startswith(START) if isinstance(message, ToolMessage) else message.text in _NOTES
