"""The limit on open files. A role raises its own, and commands get the one that the role was started with."""

import resource
from contextlib import suppress

_MACOS_MOST = 10_240
"""Its hard limit says unlimited, but it may refuse more than this."""

_inherited: int | None = None


def inherited_limit() -> int:
    return _inherited or resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit(wanted: int) -> int:
    """As far towards `wanted` as the system allows. Returns the limit that then holds."""
    global _inherited
    _inherited = inherited_limit()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in (min(wanted, hard), min(wanted, hard, _MACOS_MOST)):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            return max(soft, limit)
    return soft
