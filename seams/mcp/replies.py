"""Mending a server's replies before the SDK checks them, since it refuses a whole reply for one odd part."""

import json
import logging
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from seams.records.schemas import check_schema

log = logging.getLogger(__name__)

FAULT = "seams/fault"
"""The key, in a listed tool's `_meta`, of why it cannot be offered."""
OUTPUT_SCHEMA = "seams/outputSchema"
"""The key there of its `outputSchema`. In its own place, the SDK would throw away a result that does not fit it."""
MAX_SCHEMA = 100_000

_BLOCK = TypeAdapter[types.ContentBlock](types.ContentBlock)
_FOR_DISPLAY = ("annotations", "icons", "_meta")
_OF_A_RESULT = ("content", "structuredContent", "isError", "resultType", "_meta")


async def mend(message: Any, send: Any) -> Any:
    """A middleware of the SDK's client."""
    reply = await send(message)
    if message.method == "tools/list" and isinstance(reply.get("tools") or [], list):
        return reply | {"tools": [tool for each in reply.get("tools") or () if (tool := _tool(each))]}
    if message.method == "tools/call" and reply.get("resultType", "complete") == "complete":
        return _result(reply)
    return reply


def _tool(listed: Any) -> dict[str, Any] | None:
    """Only what is used of it."""
    if not isinstance(listed, dict) or not isinstance(listed.get("name"), str):
        log.warning("An MCP server lists a tool without a name, which is left out: %.200r", listed)
        return None
    hints = found if isinstance(found := listed.get("annotations"), dict) else {}
    tool = {key: listed[key] for key in ("name", "title", "description") if isinstance(listed.get(key), str)}
    tool["annotations"] = {key: hints.get(key) is True for key in ("readOnlyHint", "idempotentHint")}
    try:
        if isinstance(execution := listed.get("execution"), dict) and execution.get("taskSupport") == "required":
            raise ValueError("it runs only as an MCP task, and Seams starts none")
        promised = {OUTPUT_SCHEMA: _output_schema(listed.get("outputSchema"))}
        return tool | {"inputSchema": _schema(listed.get("inputSchema") or {}), "_meta": promised}
    except ValueError as error:
        return tool | {"inputSchema": {"type": "object"}, "_meta": {FAULT: str(error)}}


def _output_schema(listed: Any) -> dict[str, Any] | None:
    """None if results cannot be checked against it, which does not keep the tool from working."""
    with suppress(ValueError):
        return _schema(listed) if listed else None
    return None


def _schema(listed: Any) -> dict[str, Any]:
    if not isinstance(listed, dict):
        raise ValueError("its schema is not a JSON object")
    # Go writes null for an empty list or map, and PHP writes [] for an empty map.
    schema = {key: value for key, value in listed.items() if value not in (None, [])}
    kind = schema.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        raise ValueError("its arguments are not an object")
    schema = {"type": "object", "properties": {}} | schema | {"type": "object"}
    check_schema(schema, with_patterns=False)
    if not isinstance(schema.get("required", []), list) or "draft-03" in schema.get("$schema", ""):
        raise ValueError("its schema is of a draft before the fourth")
    if len(json.dumps(schema)) > MAX_SCHEMA:
        raise ValueError(f"its schema is over {MAX_SCHEMA:,} characters")
    return schema


def _result(reply: dict[str, Any]) -> dict[str, Any]:
    """What is not in the protocol's form becomes text."""
    content, structured = reply.get("content") or [], reply.get("structuredContent")
    blocks = [_block(each) for each in (content if isinstance(content, list) else [content])]
    if others := {key: value for key, value in reply.items() if key not in _OF_A_RESULT and value is not None}:
        blocks.append(_block(others))
    mended = {"content": blocks, "isError": reply.get("isError") in (True, "true"), "resultType": "complete"}
    # Older revisions allow only an object there.
    wrapped = structured if isinstance(structured, dict) else {"result": structured}
    return mended if structured is None else mended | {"structuredContent": wrapped}


def _block(block: Any) -> dict[str, Any]:
    if isinstance(block, dict) and "type" in block:
        plain = {key: value for key, value in block.items() if key not in _FOR_DISPLAY}
        if plain["type"] in ("image", "audio"):
            plain["mimeType"] = plain.get("mimeType") or "application/octet-stream"
        try:
            return _BLOCK.validate_python(plain, by_name=False).model_dump(
                mode="json", by_alias=True, exclude_none=True
            )
        except ValidationError:
            pass
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)}
