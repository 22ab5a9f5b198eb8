"""Keep as many workers on this machine as the queued jobs need, down to none.

    SEAMS_URL=http://fleet:7326 SEAMS_TOKEN=… python autoscale.py --label gpu=a100 --slots 2 --most 4

It also needs a worker's settings, which its workers inherit. To scale machines and not processes, change `start` and
`retire`.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import threading
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

SEAMS = [sys.executable, "-m", "seams.cli"]


def demand(metrics, labels, pool):
    """The jobs that the pool runs, and the queued ones that ask for its labels."""
    total = 0
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            if sample.name == "seams_queue_depth" and sample.labels["kind"] == "job":
                total += sample.value * (json.loads(sample.labels["route"]).get("labels", {}) == labels)
            elif sample.name == "seams_slots_busy" and sample.labels["kind"] == "job":
                total += sample.value * (sample.labels["worker"] in pool)
    return total


def start(name, options):
    labels = [f"--label={label}" for label in options.label]
    return subprocess.Popen([*SEAMS, "worker", f"--name={name}", f"--job-slots={options.slots}", *labels])


def retire(name, worker):
    """Drained first, so that no job is left to a keeper whose worker will not come back."""
    if subprocess.run([*SEAMS, "workers", "drain", name, "--wait"]).returncode == 0:
        worker.terminate()


def scale(options, api, stopping):
    labels = dict(label.split("=", 1) for label in options.label)
    names = [f"{options.name}-{number}" for number in range(1, options.most + 1)]
    pool, retiring, needed_at = {}, {}, {}
    while not stopping.wait(options.every):
        try:
            jobs = demand(api.get("/metrics").raise_for_status().text, labels, names)
        except httpx.HTTPError as error:
            print(f"No metrics, so the pool stays as it is: {error}", file=sys.stderr)
            continue
        pool = {name: worker for name, worker in pool.items() if worker.poll() is None}
        retiring = {name: thread for name, thread in retiring.items() if thread.is_alive()}
        for name in names[: math.ceil(jobs / options.slots)]:
            needed_at[name] = time.monotonic()
            if name not in pool:
                pool[name] = start(name, options)
        for name in pool.keys() - retiring.keys():
            if time.monotonic() - needed_at[name] > options.linger:
                retiring[name] = threading.Thread(target=retire, args=(name, pool[name]), daemon=True)
                retiring[name].start()
    for name, worker in pool.items():
        retire(name, worker)
        worker.terminate()  # also one that could not be drained, because it had not joined yet
    for worker in pool.values():
        worker.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--name", default="pool", help="what the workers' names begin with")
    parser.add_argument("--label", action="append", default=[], metavar="K=V")
    parser.add_argument("--slots", type=int, default=4, help="jobs at once on each worker")
    parser.add_argument("--most", type=int, default=4, help="the largest number of workers")
    parser.add_argument("--every", type=float, default=5, help="seconds between looks at the metrics")
    parser.add_argument("--linger", type=float, default=60, help="seconds for which a spare worker stays")
    options, stopping = parser.parse_args(), threading.Event()
    if not {"SEAMS_URL", "SEAMS_TOKEN"} <= os.environ.keys():
        parser.error("set SEAMS_URL, and SEAMS_TOKEN to a token with the scope admin")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    headers = {"Authorization": f"Bearer {os.environ['SEAMS_TOKEN']}"}
    with httpx.Client(base_url=os.environ["SEAMS_URL"], headers=headers) as api:
        scale(options, api, stopping)


if __name__ == "__main__":
    main()
