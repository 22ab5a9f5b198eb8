"""How a role's process logs."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True)
    logging.getLogger("seams").setLevel(logging.INFO)
    # Celery warns of each attempt to reconnect, and of a setting that has no bearing on how Seams uses it.
    for name in ("celery", "kombu"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
