"""The plugin that provides the registry of adapters."""

from seams.kernel import Config, Context
from seams.llm.definition import Llms


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Llms, Llms())
