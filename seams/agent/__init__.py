"""Agents: presets in the composition, and the runner and the drivers of their turns."""
