"""What a run's `error` says while some of its output is on its worker alone, and says no more once that is stored."""

_OPENING = "The spill store"
_CLOSING = "The worker keeps the output, and sends it once the store is back."


def remark(failure: str) -> str:
    """A plugin's store words its failures as it likes."""
    cause = failure if failure.startswith(f"{_OPENING} ") else f"{_OPENING} failed: {failure}"
    return f"{cause} {_CLOSING}"


def without_remark(error: str | None) -> str | None:
    before, _, rest = (error or "").partition(f"{_OPENING} ")
    _, closed, after = rest.rpartition(_CLOSING)
    return (before.removesuffix(" ") + after if closed else error or "").strip() or None
