"""From rows in files to a tree of plugins."""

from seams.composition.tree import Composition, boot, load

__all__ = ["Composition", "boot", "load"]
