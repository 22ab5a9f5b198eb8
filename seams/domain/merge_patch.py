"""Changing a part of some options, and keeping the rest: JSON Merge Patch, of RFC 7396."""

from typing import Any


def merged(old: Any, patch: Any) -> Any:
    """Mappings are merged by name, and null removes one. Anything else replaces what was there."""
    if not isinstance(patch, dict):
        return patch
    kept = old if isinstance(old, dict) else {}
    changed = {name: merged(kept.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in (kept | changed).items() if name not in patch or value is not None}
