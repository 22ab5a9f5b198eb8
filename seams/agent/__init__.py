"""Agents: presets in the composition, and the loop that runs their turns."""
