"""How a role's process logs: as text or JSON, with the id of the run that a line is about, and with no secret."""

import json
import logging
import re
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

run_id: ContextVar[str | None] = ContextVar("run_id", default=None)

_passed_over: set[tuple[str, type]] = set()


def pass_over(log: logging.Logger, what: str, error: BaseException) -> None:
    """Say once in a process's life that such a thing is ignored for such a cause. It may come by the thousand."""
    if (what, type(error)) not in _passed_over:
        _passed_over.add((what, type(error)))
        cause = f"{type(error).__name__}: {error}"
        log.warning("Passing over %s, perhaps from a newer release (%.300s). This is said only once.", what, cause)


class _Formatter(logging.Formatter):
    def __init__(self, role: str, as_json: bool, secrets: Callable[[], list[bytes]]) -> None:
        super().__init__("%(message)s")
        self._role, self._as_json, self._secrets = role, as_json, secrets

    def format(self, record: logging.LogRecord) -> str:
        message = re.sub(r"(://[^/:@\s]*:)[^/@\s]+@", r"\1***@", super().format(record))
        for secret in sorted(self._secrets(), key=len, reverse=True):
            message = message.replace(secret.decode(errors="replace"), "***")
        run = run_id.get()
        if not self._as_json:
            return f"{self.formatTime(record)} {record.levelname} {record.name}{f' {run}' if run else ''}: {message}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "role": self._role, "logger": record.name}
        return json.dumps(line | ({"run_id": run} if run else {}) | {"message": message})


def configure_logging(role: str, as_json: bool, level: str, secrets: Callable[[], list[bytes]]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(role, as_json, secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("seams").setLevel(level.upper())
    logging.getLogger("kombu").setLevel(logging.ERROR)
    # On losing the broker it announces a shutdown, which is only that of one consumer that is then started again.
    logging.getLogger("celery.worker.consumer.consumer").disabled = True
