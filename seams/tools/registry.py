"""The plugin that provides the registry of tools."""

from seams.kernel import Config, Context
from seams.tools.definition import Tools


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Tools, Tools())
