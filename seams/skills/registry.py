"""The plugin that provides the registry of skills."""

from seams.kernel import Config, Context
from seams.skills.definition import Skills


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Skills, Skills())
