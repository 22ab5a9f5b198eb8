"""Bridges that run the hooks files of Claude Code and Codex, through the shell seam."""
