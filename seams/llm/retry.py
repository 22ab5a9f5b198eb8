"""Asks a model again after a failure that may pass."""

import asyncio
import logging
import random
from datetime import timedelta
from itertools import count

from seams import kernel
from seams.kernel import Context, Next
from seams.llm.definition import GENERATE, Answer, ErrorCode, Generation, LlmError, RetryLater
from seams.records.base import Count
from seams.records.durations import Duration, format_duration
from seams.records.messages import AssistantMessage

log = logging.getLogger(__name__)


class Config(kernel.Config):
    attempts: Count = 10
    """In all, for rate limits, server errors and a model that has gone away."""
    broken_attempts: Count = 3
    """For an empty answer or a stream that breaks off, each of which may have been paid for."""
    first_contact_attempts: Count = 3
    """For a model that cannot be reached and has never answered: most likely its URL is wrong."""
    first_delay: Duration = timedelta(seconds=0.5)
    longest_delay: Duration = timedelta(minutes=1)
    park_after: Duration = timedelta(seconds=10)
    """For a longer delay, the turn gives up its slot."""


def next_delay(config: Config, error: LlmError, failures: int, known: bool) -> timedelta | None:
    """How long to wait after this many failures, or None to give up. A `known` model has answered before."""
    allowed = config.attempts
    if error.code is ErrorCode.BROKEN_STREAM:
        allowed = min(allowed, config.broken_attempts)
    elif error.code is ErrorCode.UNREACHABLE and not known:
        allowed = min(allowed, config.first_contact_attempts)
    passing = error.code.transient if error.should_retry is None else error.should_retry
    if not passing or error.code in (ErrorCode.QUOTA, ErrorCode.CONTEXT_OVERFLOW) or failures >= allowed:
        return None
    if error.retry_after:
        return error.retry_after
    seconds = min(config.first_delay.total_seconds() * 2 ** min(failures - 1, 40), config.longest_delay.total_seconds())
    return timedelta(seconds=seconds * random.uniform(0.75, 1))


def apply(ctx: Context, config: Config) -> None:
    answered: set[str] = set()

    async def retry(generation: Generation, next: Next[Generation, Answer]) -> Answer:
        for failures in count(generation.attempts + 1):
            try:
                answer = await next(generation)
            except LlmError as error:
                known = generation.provider in answered or generation.attempts > 0 or _has_answers(generation)
                delay = next_delay(config, error, failures, known)
                if delay is None:
                    raise
                log.info("%s Asking again in %s.", error, format_duration(delay))
                if delay > config.park_after:
                    raise RetryLater(delay, failures, error) from error
                await asyncio.sleep(delay.total_seconds())
            else:
                break
        answered.add(generation.provider)
        return answer

    GENERATE.on(ctx, retry)


def _has_answers(generation: Generation) -> bool:
    return any(isinstance(message, AssistantMessage) for message in generation.request.messages)
