"""Bare Celery: the threads pool, with Redis as broker and result backend. Nothing is written to a disk."""

import os
import subprocess
import sys
import time
from unittest.mock import patch

import work
from celery import Celery

app = Celery("on_celery", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
job = app.task(name="job")(work.job)


def run_many(count: int) -> None:
    """Subscribing to each result, as `delay` and `get` do, would take a good part of the machine."""
    with patch.object(app.backend, "on_task_call", lambda *_: None), app.producer_or_acquire() as producer:
        keys = [app.backend.get_key_for_task(job.apply_async(producer=producer).id) for _ in range(count)]
    while not app.backend.client.exists(keys[-1]) or app.backend.client.exists(*keys) < count:
        time.sleep(0.02)
    assert all(app.backend.decode(result)["result"] == 0 for result in app.backend.mget(keys))


if __name__ == "__main__":
    flags = f"-q -A on_celery worker -P threads -c {work.SLOTS} --without-gossip --without-mingle --without-heartbeat"
    with subprocess.Popen([sys.executable, "-m", "celery", *flags.split()], cwd=sys.path[0]) as worker:
        try:
            work.report(work.measure(run_many, lambda: job.delay().get(timeout=60), int(sys.argv[1])))
        finally:
            worker.kill()
