"""The plugin kernel: services, effects, events, scope and isolation."""

from seams.kernel.context import Context, Disposer, MissingService, Service
from seams.kernel.events import Bail, Emit, Next, Parallel, Serial, Waterfall
from seams.kernel.paths import ConfigPath
from seams.kernel.plugins import Config, Plugin, Row, Unconfigured
from seams.kernel.registry import Registry
from seams.kernel.tree import Kernel, Mounted, Status

__all__ = [
    "Bail",
    "Config",
    "ConfigPath",
    "Context",
    "Disposer",
    "Emit",
    "Kernel",
    "MissingService",
    "Mounted",
    "Next",
    "Parallel",
    "Plugin",
    "Registry",
    "Row",
    "Serial",
    "Service",
    "Status",
    "Unconfigured",
    "Waterfall",
]
