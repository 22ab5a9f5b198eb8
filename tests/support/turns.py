"""What a tree needs for testing tools."""

from seams.kernel import Plugin, Row
from seams.tools import registry

TOOLS = Row("tools", Plugin.of(registry))
