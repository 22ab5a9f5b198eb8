"""Asks another model when one fails. As a user's row it wraps the retry policy, so each model gets its retries."""

import logging
import time
from dataclasses import replace
from datetime import timedelta

from seams import kernel
from seams.kernel import Context, Next
from seams.llm.definition import GENERATE, Answer, ErrorCode, Generation, LlmError, Llms, RetryLater
from seams.records.base import Name
from seams.records.durations import Duration

log = logging.getLogger(__name__)

inject = (Llms,)


class Config(kernel.Config):
    provider: Name
    model: str | None = None
    """By default, the provider's own."""
    covers: tuple[Name, ...] | None = None
    """The providers that it stands in for. By default, all."""
    on: frozenset[ErrorCode] = frozenset(ErrorCode) - {ErrorCode.CONTEXT_OVERFLOW}
    cooldown: Duration = timedelta(minutes=1)
    """For this long after a failure, the fallback is asked first."""


def apply(ctx: Context, config: Config) -> None:
    down_until: dict[tuple[str, str], float] = {}

    def stand_in(generation: Generation) -> Generation | None:
        llm = ctx[Llms].get(ctx, config.provider)
        model = config.model or (llm and llm.default_model) or generation.request.model
        other = replace(generation, provider=config.provider, request=replace(generation.request, model=model))
        covered = config.covers is None or generation.provider in config.covers
        return other if covered and _target(other) != _target(generation) else None

    async def fall_back(wanted: Generation, next: Next[Generation, Answer]) -> Answer:
        if not (other := stand_in(wanted)):
            return await next(wanted)
        failed: list[LlmError | RetryLater] = []
        for generation in (other, wanted) if time.monotonic() < down_until.get(_target(wanted), 0) else (wanted, other):
            try:
                return await next(generation)
            except (LlmError, RetryLater) as error:
                cause = error if isinstance(error, LlmError) else error.cause
                if generation is wanted:
                    if cause.code not in config.on:
                        raise
                    log.warning("%s The fallback is '%s'.", cause, config.provider)
                    # A request that one model refuses says nothing about the next request.
                    if cause.code not in (ErrorCode.BAD_REQUEST, ErrorCode.UNSUPPORTED):
                        down_until[_target(wanted)] = time.monotonic() + config.cooldown.total_seconds()
                failed.insert(0 if generation is wanted else len(failed), error)
        if later := [error for error in failed if isinstance(error, RetryLater)]:
            raise min(later, key=lambda error: error.delay)
        first, second = (error for error in failed if isinstance(error, LlmError))
        code = second.code if second.code is ErrorCode.CONTEXT_OVERFLOW else first.code
        raise LlmError(code, f"{first} The fallback failed too: {second}")

    GENERATE.on(ctx, fall_back)


def _target(generation: Generation) -> tuple[str, str]:
    return generation.provider, generation.request.model
