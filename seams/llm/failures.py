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


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_SENT = r"\b(prompts?|inputs?|request|messages?|conversation|context|payload)"
_TOO_MUCH = r"(exceed|too (long|large|big|many)|(more|longer|larger|greater) than|over the)"
_OVERFLOW = _any_of(
    r"context[ _-](length|size|window|limit|overflow)|max_model_len|max(imum)?[ _](prompt|input|model|seq\w*)[ _]len",
    rf"{_SENT}[ _](is |was |are |entity |body )?too[ _](long|large|big)",
    rf"{_SENT}[ _](tokens?|length|size)\b.{{0,60}}{_TOO_MUCH}",
    rf"\b(prompt|input|conversation) (\(.{{0,30}}\) )?{_TOO_MUCH}",
    rf"(tokens in|number of tokens|token count|total tokens).{{0,60}}{_TOO_MUCH}",
    r"exceed.{0,30}(token limit|(input|prompt|message) tokens)|token[ _]limit[ _]exceeded|too[ _]many[ _](\w+ )?tokens",
    r"reduce the (length|size) of (the|your) (messages|prompt|input)|range of input length|tokens \+ .max_new_tokens",
    r"tokens_limit_reached|prompt_too_long|prompt ?超长|上下文长度",
)
_THROTTLED = _any_of(r"rate[ _-]?limit|throttl|too[ _]many[ _]requests|please wait|per (min|hour|day)")
_NEVER_WITHIN_RATE = _any_of(r"request too large for")
"""The one request is larger than a minute's allowance, so that no wait will do."""
_QUOTA = _any_of(
    r"insufficient[ _](quota|balance|credits?|funds)|credit[ _]balance|(out of|no|used all available) credits",
    r"billing_(error|hard_limit|not_active)|payment[ _]required|arrearage|exceeded_current_quota",
    r"key limit exceeded|余额不足",
    r"(spend(ing)?|usage|budget)[ _]limits?[ _](has been |was )?(reached|exceeded)|budget[ _](has been )?exceeded",
    r"(reached|exceeded|hit) (your|its|the).{0,40}(spend(ing)?|usage) (limit|cap)|quotaId\W+\w*PerDay",
)
_MAYBE_QUOTA = _any_of(r"exceeded your current quota|quota (has been |is )?exhausted")
_COMES_BACK = _any_of(r"PerMinute|per min|retryDelay|(retry|try again) in")
"""Gemini speaks of a minute's allowance in the words that OpenAI has for an empty account."""
_WRONG_KEY = _any_of(r"api[ _]key[ _](not valid|invalid|expired)|(invalid|incorrect|valid)[ _]api[ _]key")
_MALFORMED_CALL = _any_of(r"tool_use_failed|output_parse_failed")
"""Groq refuses what its own model wrote, which may come out right the next time."""
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "too_many_requests": 429,
    "invalid_prompt": 400,
    "model_not_found": 404,
    "server_is_overloaded": 503,
    "service_unavailable": 503,
    "overloaded_error": 529,
}


def classify(status: int, body: str) -> ErrorCode:
    if status == 402 or _QUOTA.search(body) or (_MAYBE_QUOTA.search(body) and not _COMES_BACK.search(body)):
        return ErrorCode.QUOTA
    if status == 403 and "flagged_input" in body:
        return ErrorCode.BAD_REQUEST
    if status in (401, 403) or _WRONG_KEY.search(body):
        return ErrorCode.AUTH
    if status == 413 or _NEVER_WITHIN_RATE.search(body):
        return ErrorCode.CONTEXT_OVERFLOW
    if status == 429:
        return ErrorCode.RATE_LIMIT
    if _MALFORMED_CALL.search(body):
        return ErrorCode.BROKEN_STREAM
    if _OVERFLOW.search(body):
        return ErrorCode.RATE_LIMIT if _THROTTLED.search(body) else ErrorCode.CONTEXT_OVERFLOW
    if status in (408, 409) or (status >= 500 and status != 501):
        return ErrorCode.SERVER
    return ErrorCode.BAD_REQUEST


def classify_event(error: Any) -> ErrorCode:
    """For an error inside a stream, whose HTTP status was 200. It may name the status that it stands for."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("status_code") or fields.get("code"))
    named = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else None
    status = named or _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(fields.get("type")))
    if re.search(r"image|_policy", code):
        status = status or 400
    found = classify(status or 500, json.dumps(error, ensure_ascii=False))
    # An unexplained error may come again at the same point of the same answer, so it is not retried for long.
    return ErrorCode.BROKEN_STREAM if found is ErrorCode.SERVER and not status else found


def words(body: str) -> str:
    """The provider's own explanation, as one printable line."""
    said, cause = _message(body)
    text = storable(f"{said}: {_message(cause)[0]}" if cause else said)
    return " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * MAX_WORDS]).split())[:MAX_WORDS]


def _message(body: str) -> tuple[str, str]:
    """With it, what OpenRouter passes on from the provider behind it."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = None
    found, cause = found[0] if isinstance(found, list) and found else found, ""
    for key in ("error", "message", "detail"):
        if isinstance(found, dict):
            if isinstance(metadata := found.get("metadata"), dict) and (raw := metadata.get("raw")):
                cause = raw if isinstance(raw, str) else json.dumps(raw)
            found = found.get(key, found)
    return found if isinstance(found, str) else body, cause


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
