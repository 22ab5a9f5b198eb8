"""A workflow's fan-out of 1,000 and of 10,000 jobs: how soon it is accepted, and what an item costs."""

import sys
import time
from itertools import pairwise

import psycopg
import stage
from support.waiting import until

SIZES = (1_000, 10_000)


def _workflow(items: int) -> dict[str, object]:
    each = {"run": "true", "for_each": [f"https://git.example/{number}.git" for number in range(items)]}
    return {"steps": {"each": each, "count": {"run": f'test $(wc -l <"$SEAMS_RESULTS") = {items}', "after": ["each"]}}}


def at(items: int) -> dict[str, float]:
    with stage.service() as fleet, psycopg.connect(fleet.environ["SEAMS_LEDGER_URL"], autocommit=True) as ledger:

        def value(query: str) -> float:
            return ledger.execute(query).fetchall()[0][0]

        def watching(query: str) -> float:
            leases.add(value("SELECT expires_at FROM workers"))
            time.sleep(0.1)
            return value(query)

        fleet.worker("worker", "--job-slots", stage.SLOTS)
        http, leases = stage.Http(fleet), set[float]()
        fleet.finish(http("POST", "/workflows", _workflow(50)))
        workflow, began = _workflow(items), time.perf_counter()
        id = http("POST", "/workflows", workflow)["id"]
        accepted = time.perf_counter() - began
        until(lambda: watching(f"SELECT made = total FROM steps WHERE run_id = '{id}' AND name = 'each'"), 600)
        stored = time.perf_counter() - began
        until(lambda: watching(f"SELECT finished_at FROM runs WHERE id = '{id}'"), 1800)
        stage.check_all_succeeded(fleet, items)
        until(lambda: watching("SELECT true") and len(leases) > 1)
        return {
            "accepted_seconds": accepted,
            "all_stored_seconds": stored,
            "ms_an_item": value(f"SELECT 1000 * (finished_at - created_at) FROM runs WHERE id = '{id}'") / items,
            "longest_between_renewals_seconds": max(later - earlier for earlier, later in pairwise(sorted(leases))),
        }


def measure(sizes: tuple[int, ...] = SIZES) -> dict[int, dict[str, float]]:
    return {size: at(size) for size in sizes}


if __name__ == "__main__":
    stage.report(measure(tuple(map(int, sys.argv[1:])) or SIZES))
