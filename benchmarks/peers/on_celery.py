"""Bare Celery: the threads pool, with Redis as broker and result backend. Nothing is written to a disk."""

import os
import subprocess
import sys

import work
from celery import Celery

app = Celery("on_celery", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
job = app.task(name="job")(work.job)


def run_many(count: int) -> None:
    results = [job.delay() for _ in range(count)]
    assert all(result.get(timeout=120) == 0 for result in results)


if __name__ == "__main__":
    flags = f"-q -A on_celery worker -P threads -c {work.SLOTS} --without-gossip --without-mingle --without-heartbeat"
    with subprocess.Popen([sys.executable, "-m", "celery", *flags.split()], cwd=sys.path[0]) as worker:
        try:
            work.report(work.measure(run_many, lambda: job.delay().get(timeout=60), int(sys.argv[1])))
        finally:
            worker.kill()
