"""Changing a part of some options, and keeping the rest: JSON Merge Patch, of RFC 7396."""

from collections.abc import Mapping
from typing import Any


def merged(old: Any, patch: Any) -> Any:
    """Mappings are merged by name, and null removes one. Anything else replaces what was there."""
    if not isinstance(patch, dict):
        return patch
    kept = old if isinstance(old, dict) else {}
    changed = {name: merged(kept.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in (kept | changed).items() if name not in patch or value is not None}


def surviving_variables(options: Mapping[str, Any], patch: Any) -> list[str]:
    """Those in the options of a run or a workflow that the patch neither sets nor removes."""
    if not isinstance(patch, Mapping):
        return []
    env, steps = patch.get("env", {}), patch.get("steps", {})
    found = {name for name in options.get("env") or () if isinstance(env, Mapping) and name not in env}
    if defaults := options.get("defaults"):
        found.update(surviving_variables(defaults, patch.get("defaults", {})))
    if isinstance(steps, Mapping):
        for name, step in (options.get("steps") or {}).items():
            found.update(surviving_variables(step, steps.get(name, {})))
    return sorted(found)
