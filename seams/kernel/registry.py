"""Named entries, seen through a scope."""

from typing import Generic, TypeVar

from seams.errors import SeamsError
from seams.kernel.context import Context, Disposer

T = TypeVar("T")


class Registry(Generic[T]):
    """A context sees the entries of its scope and of those around it. The nearer name wins, then the higher row."""

    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Context, T]]] = {}
        self._changes = 0
        self._last_seen: tuple[object, dict[str, T]] = None, {}
        """The last question to `visible`, which a turn asks at each step, and its answer."""

    def add(self, ctx: Context, name: str, value: T) -> Disposer:
        entries, entry = self._entries.setdefault(name, []), (ctx, value)
        for owner, _ in entries:
            if owner.scopes == ctx.scopes and owner.rank[0] == ctx.rank[0]:
                raise SeamsError(f"'{name}' is already registered by '{owner.id}'. Rename one, or raise its priority.")

        def remove() -> None:
            entries.remove(entry)
            self._changes += 1

        entries.append(entry)
        self._changes += 1
        return ctx.effect(remove)

    def get(self, ctx: Context, name: str) -> T | None:
        seen = [entry for entry in self._entries.get(name, ()) if entry[0].scopes[-1] in ctx.scopes]
        if len(seen) > 1:
            seen.sort(key=lambda entry: (-len(entry[0].scopes), entry[0].rank))
        return seen[0][1] if seen else None

    def visible(self, ctx: Context) -> dict[str, T]:
        """Sorted by name, so that the order never depends on which plugin activated first."""
        asked, (last, seen) = (ctx.scopes, self._changes), self._last_seen
        if asked != last:
            seen = {name: value for name in sorted(self._entries) if (value := self.get(ctx, name)) is not None}
            self._last_seen = asked, seen
        return dict(seen)
