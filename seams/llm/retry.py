"""Asks a model again after a failure that may pass."""

import asyncio
import logging
import random
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count

from seams import kernel
from seams.kernel import Context, Next
from seams.llm.definition import GENERATE, Answer, ErrorCode, Generation, LlmChunk, LlmError, Llms, RetryLater
from seams.records.base import Count, storable
from seams.records.durations import Duration, format_duration
from seams.records.messages import AssistantMessage
from seams.records.runs import ModelTrouble

log = logging.getLogger(__name__)

MAX_CAUSE = 1000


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
    report_silence_after: Duration = timedelta(seconds=10)
    """People are told when the model has sent nothing for this long."""


def _allowed(config: Config, code: ErrorCode, known: bool) -> int:
    if code is ErrorCode.BROKEN_STREAM:
        return min(config.attempts, config.broken_attempts)
    if code is ErrorCode.UNREACHABLE and not known:
        return min(config.attempts, config.first_contact_attempts)
    return config.attempts


def next_delay(config: Config, error: LlmError, failures: int, known: bool) -> timedelta | None:
    """How long to wait after this many failures, or None to give up. A `known` model has answered before."""
    allowed = _allowed(config, error.code, known)
    passing = error.code.transient if error.should_retry is None else error.should_retry
    if not passing or error.code in (ErrorCode.QUOTA, ErrorCode.CONTEXT_OVERFLOW) or failures >= allowed:
        return None
    if error.retry_after:
        return error.retry_after
    seconds = min(config.first_delay.total_seconds() * 2 ** min(failures - 1, 40), config.longest_delay.total_seconds())
    return timedelta(seconds=seconds * random.uniform(0.75, 1))


class _SilenceWatch:
    """Reports an attempt that has fallen silent, and takes any report back when the model speaks."""

    def __init__(self, config: Config, generation: Generation, attempt: int, idle_timeout: timedelta | None) -> None:
        self._config, self._generation, self._attempt, self._idle_timeout = config, generation, attempt, idle_timeout
        self._heard_at, self._reported = time.monotonic(), False
        self._patience = config.report_silence_after.total_seconds()
        self._timer = asyncio.get_running_loop().call_later(self._patience, self._look)

    def hear(self, chunk: LlmChunk) -> None:
        self._heard_at, self._reported = time.monotonic(), False
        self._generation.on_trouble(None)
        self._generation.on_chunk(chunk)

    def close(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        silence = time.monotonic() - self._heard_at
        if silence >= self._patience and not self._reported:
            self._reported = True
            self._generation.on_trouble(self._trouble(timedelta(seconds=silence)))
        left = self._patience - (0 if self._reported else silence)
        self._timer = asyncio.get_running_loop().call_later(max(left, 0.05), self._look)

    def _trouble(self, silence: timedelta) -> ModelTrouble:
        attempts = max(self._attempt, _allowed(self._config, ErrorCode.BROKEN_STREAM, known=True))
        ends = datetime.now(UTC) + self._idle_timeout - silence if self._idle_timeout else None
        patience = format_duration(self._config.report_silence_after)
        return ModelTrouble(
            cause=f"The model {self._generation.request.model:.200} has sent nothing for over {patience}.",
            attempt=self._attempt,
            attempts=attempts,
            next_try_at=ends if self._attempt < attempts else None,
            silent=True,
        )


def apply(ctx: Context, config: Config) -> None:
    answered: set[str] = set()

    async def retry(generation: Generation, next: Next[Generation, Answer]) -> Answer:
        llms = ctx.get(Llms)
        llm = llms.get(ctx, generation.provider) if llms else None
        for failures in count(generation.attempts + 1):
            try:
                with closing(_SilenceWatch(config, generation, failures, llm.idle_timeout if llm else None)) as watch:
                    answer = await next(replace(generation, on_chunk=watch.hear))
            except LlmError as error:
                known = generation.provider in answered or generation.attempts > 0 or _has_answers(generation)
                delay = next_delay(config, error, failures, known)
                if delay is None:
                    raise
                log.info("%s Asking again in %s.", error, format_duration(delay))
                generation.on_trouble(
                    ModelTrouble(
                        cause=storable(str(error))[:MAX_CAUSE],
                        attempt=failures,
                        attempts=_allowed(config, error.code, known),
                        next_try_at=datetime.now(UTC) + delay,
                    )
                )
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
