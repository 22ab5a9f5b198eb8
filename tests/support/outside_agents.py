"""Rows for the small outside agent."""

import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("acp_agent.py")


def row(id, *flags, **config):
    mounts = [sys.prefix, sys.base_prefix, str(SCRIPT.parent)]
    given = {"command": sys.executable, "args": ["-IS", str(SCRIPT), *flags], "mounts": mounts, "secrets": ["KEY"]}
    return {"id": id, "plugin": "agent-acp", "config": given | config}
