"""How a role's process logs."""

import logging


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True)
    logging.getLogger("seams").setLevel(logging.INFO)
    logging.getLogger("kombu").setLevel(logging.ERROR)
    # On losing the broker it announces a shutdown, which is only that of one consumer that is then started again.
    logging.getLogger("celery.worker.consumer.consumer").disabled = True
