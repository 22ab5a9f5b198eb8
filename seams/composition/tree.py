"""A composition: rows resolved to plugins, ready to mount and to describe."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import MappingProxyType

from seams.composition.finder import BrokenPlugin, Finder, UnknownPlugin
from seams.composition.rows import Header, Role, expand, keys_in, merge, shown, suggest
from seams.kernel import Context, Kernel, Plugin, Row, Service, Status
from seams.kernel.tree import Mounted
from seams.records.fleet import PluginFacts
from seams.runtime import yamlfile
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.runtime.yamlfile import Node
from seams.tools.definition import BEFORE

log = logging.getLogger(__name__)

BASE = Path(__file__).with_name("base.yml")
BUILTIN_PRIORITY = -1000
"""Added to the priorities of the base, so that its rows rank below a user's."""
MAX_WARNINGS = 20
FAILS_OPEN = (
    "it rules on tool calls but is no guard, so agents may work unchecked whenever it does not load. "
    "Set `guard = True` in its module, or give its row `guard: false` if that is intended."
)


@dataclass(frozen=True)
class Entry:
    facts: PluginFacts
    row: Row | None = None
    """None if it is disabled."""
    children: tuple[Entry, ...] = ()


@dataclass(frozen=True)
class Composition:
    entries: tuple[Entry, ...]
    keys: frozenset[str] = field(default=frozenset(), repr=False)

    def mount(self, ctx: Context) -> None:
        for entry in self.entries:
            if entry.row:
                ctx.mount(entry.row)

    def describe(self, kernel: Kernel) -> list[PluginFacts]:
        return [_describe(entry, kernel) for entry in self.entries]


def load(settings: Settings, patches: Sequence[Path] = (), role: Role = "worker") -> Composition:
    """The base, changed by the composition file and then by each patch. Raises `InvalidInput`, with file and line."""
    own = [settings.composition] if settings.config or settings.composition.exists() else []
    files = [yamlfile.read(path.expanduser().absolute()) for path in [*own, *patches]]
    return _Resolver(settings.environ, role).resolve([read_base(), *files])


@cache
def read_base() -> Node:
    """Parsed once, also for the processes that are forked afterwards."""
    return yamlfile.read(BASE)


@asynccontextmanager
async def boot(
    host: Host, composition: Composition, services: Mapping[type[Service], Service] = MappingProxyType({})
) -> AsyncIterator[Kernel]:
    """A settled tree, with `host` and `services` at its root. All of it is disposed at the end."""
    async with Kernel() as kernel:
        kernel.root.provide(Host, replace(host, keys=composition.keys))
        for definition, service in services.items():
            kernel.root.provide(definition, service)
        composition.mount(kernel.root)
        await kernel.settle()
        for mounted in filter(lambda each: _fails_open(each, kernel), kernel.mounted):
            log.warning("The plugin '%s': %s", mounted.row.id, FAILS_OPEN)
        yield kernel


class _Resolver:
    def __init__(self, environ: Mapping[str, str], role: Role) -> None:
        self._environ, self._role = environ, role
        self._finder = Finder()
        self._isolated: list[tuple[str, Node]] = []
        self._all_imported = True
        self._keys: set[str] = set()

    def resolve(self, files: list[Node]) -> Composition:
        rows = merge(files)
        if self._role == "api":
            # Before anything is expanded, since a worker's variables need not be set here.
            rows = [row for row in rows if "role" in row.value and row.value["role"].value == "api"]
        entries = tuple(self._entry(row) for row in rows)
        # Services are known only once the plugins that define them have been imported.
        known = set(_service_names(Service))
        for name, node in self._isolated:
            if name not in known and self._all_imported:
                raise node.error(f"there is no service '{name}' to isolate.{suggest(name, known)}")
        return Composition(entries, frozenset(self._keys))

    def _entry(self, node: Node) -> Entry:
        fields: dict[str, Node] = dict(node.value)
        config = fields.pop("config", replace(node, value={}))
        header = expand(replace(node, value=fields), self._environ).validate(Header)
        builtin = fields.get("priority", fields["plugin"]).file == BASE
        priority = header.priority + (BUILTIN_PRIORITY if builtin else 0)
        facts = PluginFacts(
            id=header.id,
            plugin=header.plugin,
            status="disabled",
            priority=priority,
            source="built-in" if node.file == BASE else node.where,
            config=shown(config.plain()),
        )
        if header.role != self._role:
            facts.reason = f"it is mounted by the {header.role} role"
        if header.disabled or header.role != self._role:
            return Entry(facts)
        folder = fields["plugin"].file.parent
        try:
            plugin = self._finder.find(header.plugin, folder)
        except UnknownPlugin as error:
            raise fields["plugin"].error(str(error)) from None
        except BrokenPlugin as error:
            self._all_imported = False
            return Entry(facts, Row(header.id, _guarding(_failing(header.plugin, error), header)))

        children: tuple[Entry, ...] = ()
        if plugin.scoped and "plugins" in config.value:
            children = tuple(self._entry(row) for row in merge([config.value["plugins"]]))
            config = replace(config, value={key: each for key, each in config.value.items() if key != "plugins"})
            del facts.config["plugins"]
        isolate = (header.isolate,) if isinstance(header.isolate, str) else header.isolate
        self._isolated += [(name, fields["isolate"]) for name in isolate]
        config = expand(config, self._environ)
        self._keys.update(keys_in(config.as_text().plain()))
        checked = config.validate(
            plugin.config, f"the config of '{header.id}'", None if "extra" in plugin.config.model_config else "forbid"
        )
        rows = tuple(child.row for child in children if child.row)
        plugin = _guarding(plugin, header)
        return Entry(facts, Row(header.id, plugin, checked, priority, isolate, rows, folder), children)


def _guarding(plugin: Plugin, header: Header) -> Plugin:
    return plugin if header.guard is None else replace(plugin, guard=header.guard)


def _failing(name: str, error: BrokenPlugin) -> Plugin:
    def apply(ctx: Context, config: object) -> None:
        raise error

    return Plugin(name, apply, guard=error.guard)


def _service_names(base: type[Service]) -> Iterator[str]:
    for definition in base.__subclasses__():
        yield getattr(definition, "service_name", "")
        yield from _service_names(definition)


def _fails_open(mounted: Mounted, kernel: Kernel) -> bool:
    """Whether it is a policy that has not said if agents need it. A plugin's contexts all have its position."""
    listening = (owner.rank[1] for owner, _ in kernel.listeners.get(BEFORE, ()))
    return mounted.row.plugin.guard is None and mounted.position in listening


def _warnings(mounted: Mounted, kernel: Kernel) -> str:
    """One on each line."""
    found = [FAILS_OPEN] if _fails_open(mounted, kernel) else []
    found += [" ".join(text.split()) for owner, text in kernel.warnings if owner.rank[1] == mounted.position]
    if len(found) > MAX_WARNINGS:
        found[MAX_WARNINGS:] = [f"The worker's log has {len(found) - MAX_WARNINGS:,} more."]
    return "\n".join(found)


def _describe(entry: Entry, kernel: Kernel) -> PluginFacts:
    mounted = next((each for each in kernel.mounted if each.row is entry.row), None)
    status: str
    if entry.row is None:
        status, reason = "disabled", entry.facts.reason
    elif mounted is None:
        status, reason = "pending", "waits for the row that holds it"
    elif mounted.status is Status.PENDING:
        status, reason = "pending", f"waits for a provider of {', '.join(mounted.missing)}"
    else:
        status, reason = mounted.status.value, _warnings(mounted, kernel) or mounted.error
    children = [_describe(child, kernel) for child in entry.children]
    return entry.facts.model_copy(update={"status": status, "reason": reason, "children": children})
