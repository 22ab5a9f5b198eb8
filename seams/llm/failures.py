"""What a provider's refusal means, in neutral codes."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from seams.llm.definition import ErrorCode
from seams.records.base import storable

MAX_WORDS = 600
LONGEST_WAIT = timedelta(days=1)

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|maximum prompt length|request_too_large"
    r"|input token count.{0,40}exceeds|reduce the length of the messages",
    re.IGNORECASE,
)
_QUOTA = re.compile(r"insufficient[ _](quota|balance)|credit balance|billing_error", re.IGNORECASE)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


def classify(status: int, body: str) -> ErrorCode:
    if status == 402 or _QUOTA.search(body):
        return ErrorCode.QUOTA
    if status in (401, 403):
        return ErrorCode.AUTH
    if status == 429:
        return ErrorCode.RATE_LIMIT
    if status == 413 or _OVERFLOW.search(body):
        return ErrorCode.CONTEXT_OVERFLOW
    if status in (408, 409) or (status >= 500 and status != 501):
        return ErrorCode.SERVER
    return ErrorCode.BAD_REQUEST


def classify_event(error: Any) -> ErrorCode:
    """For an error inside a stream, whose HTTP status was 200. It may name the status that it stands for."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    named = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else None
    status = named or _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(fields.get("type")))
    found = classify(status or 500, json.dumps(error))
    # An unexplained error may come again at the same point of the same answer, so it is not retried for long.
    return ErrorCode.BROKEN_STREAM if found is ErrorCode.SERVER and not status else found


def words(body: str) -> str:
    """The provider's own explanation, as one printable line."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = None
    found = found[0] if isinstance(found, list) and found else found
    for key in ("error", "message", "detail"):
        found = found.get(key, found) if isinstance(found, dict) else found
    text = storable(found if isinstance(found, str) else body)
    return " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * MAX_WORDS]).split())[:MAX_WORDS]


def retry_after(headers: Mapping[str, str]) -> timedelta | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif ":" in (value := headers.get("retry-after", "")):
            moment = parsedate_to_datetime(value)
            seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        else:
            seconds = float(value)
    except (ValueError, OverflowError):
        return None
    return timedelta(seconds=min(seconds, LONGEST_WAIT.total_seconds())) if seconds > 0 else None
