"""An MCP result as the model gets it. All that cannot be passed on is named."""

import json
import re
from contextlib import suppress
from typing import Any

import mcp_types as types

from seams.errors import SeamsError
from seams.records.images import ImageFile, decoded, media_type_of
from seams.records.schemas import mismatch
from seams.tools.definition import ToolResult


def result_of(result: types.CallToolResult, output_schema: dict[str, Any] | None = None) -> ToolResult:
    parts = [part for number, content in enumerate(result.content, 1) for part in _parts(content, number)]
    texts = [part if isinstance(part, str) else part.caption for part in parts]
    if result.structured_content is not None and not _repeats(result):
        texts.append(_structured(result))
    if output_schema and not result.is_error and (wrong := _misfit(result.structured_content, output_schema)):
        texts.append(f"[This result does not fit the outputSchema that the server gives for the tool: {wrong}]")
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


def _misfit(structured: Any, schema: dict[str, Any]) -> str | None:
    return "it has no structuredContent" if structured is None else mismatch(schema, structured)


def _structured(result: types.CallToolResult) -> str:
    """As JSON. Some servers repeat an image's base64 in it, which would cost a model thousands of tokens."""
    text = json.dumps(result.structured_content, ensure_ascii=False)
    for number, content in enumerate(result.content, 1):
        part = content.resource if isinstance(content, types.EmbeddedResource) else content
        if encoded := getattr(part, "data", None) or getattr(part, "blob", None):
            text = text.replace(json.dumps(encoded), f'"[the data of part {number}]"')
    return text


def _repeats(result: types.CallToolResult) -> bool:
    """Whether the text already holds the structured content, as the protocol advises but does not demand."""
    texts = [each.text for each in result.content if isinstance(each, types.TextContent)]
    values, structured = [*map(_parsed, texts)], result.structured_content
    # The SDKs put a value that is no object under `result`, and give each item of a list its own text. The reference
    # servers put their text under `content`.
    wrapped = ({key: each} for key in ("result", "content") for each in (texts, values, *texts, *values))
    return structured in values or structured in wrapped


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
