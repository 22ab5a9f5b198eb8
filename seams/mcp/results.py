"""An MCP result as the model gets it. All that cannot be passed on is named."""

import json
import re
from contextlib import suppress
from typing import Any

import mcp_types as types

from seams.errors import SeamsError
from seams.records.images import ImageFile, decoded, media_type_of
from seams.tools.definition import ToolResult


def result_of(result: types.CallToolResult) -> ToolResult:
    parts = [part for number, content in enumerate(result.content, 1) for part in _parts(content, number)]
    texts = [part if isinstance(part, str) else part.caption for part in parts]
    if result.structured_content is not None and not _repeats(result):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    images = tuple(part for part in parts if isinstance(part, ImageFile))
    text = "\n".join(texts) or ("The server reports an error, and gives no reason." if result.is_error else "")
    return ToolResult(text, result.is_error, images=images)


def _parts(content: types.ContentBlock, number: int) -> list[str | ImageFile]:
    match content:
        case types.TextContent():
            return [content.text]
        case types.ImageContent() | types.AudioContent():
            return [_binary(content.data, content.mime_type, f"part {number}")]
        case types.ResourceLink():
            facts = (content.title, content.description, content.mime_type, content.size and f"{content.size:,} bytes")
            return ["; ".join(map(str, [f"[resource {content.name}: {content.uri}", *filter(None, facts)])) + "]"]
    resource = content.resource
    if isinstance(resource, types.TextResourceContents):
        return [f"[resource {resource.uri}]", resource.text]
    return [f"[resource {resource.uri}]", _binary(resource.blob, resource.mime_type, f"part {number}")]


def _binary(encoded: str, type: str | None, name: str) -> str | ImageFile:
    """An image, text in disguise such as an SVG, or a note."""
    try:
        if media_type_of(data := decoded(encoded, name)):
            return ImageFile.of(data, name)
    except SeamsError as error:
        return f"[{type or 'binary'} content, which cannot be shown: {error}]"
    with suppress(UnicodeDecodeError):
        if b"\0" not in data and not re.match(r"audio/|video/|image/(?!svg)", type or ""):
            return data.decode()
    return f"[{type or 'binary'} content of {len(data):,} bytes, which cannot be shown]"


def _repeats(result: types.CallToolResult) -> bool:
    """Whether the text already holds the structured content, as the protocol advises but does not demand."""
    texts = [each.text for each in result.content if isinstance(each, types.TextContent)]
    values, structured = [*map(_parsed, texts)], result.structured_content
    # The SDKs put a value that is no object under this key, and give each item of a list its own text.
    return structured in values or any(structured == {"result": each} for each in (texts, values, *texts, *values))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
