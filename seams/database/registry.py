"""The plugin that provides the registry of databases."""

from seams.database.definition import AnyDatabase, Database, Databases
from seams.kernel import Config, Context, Disposer


class _Announcing(Databases):
    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self._ctx = ctx
        self._count = 0
        self._withdraw: Disposer | None = None

    def add(self, ctx: Context, name: str, value: Database) -> Disposer:
        remove = super().add(ctx, name, value)
        self._count += 1
        self._withdraw = self._withdraw or self._ctx.provide(AnyDatabase, AnyDatabase())

        async def leave() -> None:
            await remove()
            self._count -= 1
            if not self._count and (withdraw := self._withdraw):
                await withdraw()
                self._withdraw = None

        return ctx.effect(leave)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Databases, _Announcing(ctx))
