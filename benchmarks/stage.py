"""What the benchmarks stand on: the tests' servers and fleet, but with a PostgreSQL that syncs every commit."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil
import psycopg
from support.fleet import TOKEN, Fleet
from support.servers import Postgres, Redis
from support.waiting import until

SLOTS = 16


class DurablePostgres(Postgres):
    def command(self) -> list[Any]:
        return [*super().command(), "--fsync=on"]


@contextmanager
def servers() -> Iterator[tuple[DurablePostgres, Redis]]:
    with DurablePostgres() as postgres, Redis() as redis:
        yield postgres, redis


@contextmanager
def service(on: tuple[DurablePostgres, Redis] | None = None, **options: Any) -> Iterator[Fleet]:
    """An API and a scheduler on an empty ledger. The caller starts the workers."""
    with ExitStack() as stack:
        postgres, redis = on or stack.enter_context(servers())
        redis.flush()
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="seams-benchmark-"))
        fleet = stack.enter_context(Fleet(folder, postgres.new_database(), redis.url, **options))
        fleet.scheduler()
        fleet.api()
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


class Http:
    """One kept connection of the standard library's client, which takes little of the processor from the service."""

    def __init__(self, fleet: Fleet) -> None:
        self._connection = HTTPConnection("127.0.0.1", fleet.port)

    def __call__(self, method: str, path: str, body: object = None) -> Any:
        content = None if body is None else json.dumps(body).encode()
        self._connection.request(method, f"/api/v1{path}", content, {"Authorization": f"Bearer {TOKEN}"})
        answer = self._connection.getresponse()
        content = answer.read()
        assert answer.status < 300, content
        return json.loads(content)


def submit_each(fleet: Fleet, path: str, body: object, count: int, connections: int = SLOTS) -> None:
    def submit(first: int) -> None:
        http = Http(fleet)
        for _ in range(first, count, connections):
            http("POST", path, body)

    with ThreadPoolExecutor(connections) as threads:
        list(threads.map(submit, range(connections)))


def sql(fleet: Fleet, statement: str) -> Any:
    """The first value that it gives, if any."""
    with psycopg.connect(fleet.environ["SEAMS_LEDGER_URL"], autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall()[0][0] if cursor.description else None


def copy_row(fleet: Fleet, table: str, where: str, count: int, **columns: str) -> None:
    """Fill the ledger faster than real runs could. `columns` are SQL, in which `n` is the number of the copy."""
    listed = f"SELECT array_agg(attname::text) FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
    names = sql(fleet, listed)
    values = ", ".join(columns.get(name, f'"{name}"') for name in names)
    into = ", ".join(f'"{name}"' for name in names)
    sql(
        fleet, f"INSERT INTO {table} ({into}) SELECT {values} FROM {table}, generate_series(1, {count}) n WHERE {where}"
    )
    sql(fleet, f"VACUUM ANALYZE {table}")
    sql(fleet, "CHECKPOINT")


def copied_id(kind: str) -> str:
    return f"'{kind}_' || left(md5(n::text), 16)"


def await_all(fleet: Fleet, timeout: float = 600) -> None:
    http = Http(fleet)
    until(lambda: not http("GET", "/runs?state=queued&state=running&state=waiting&limit=1")["items"], timeout)


def check_all_succeeded(fleet: Fleet, at_least: int) -> None:
    assert sql(fleet, "SELECT count(*) FROM runs WHERE state <> 'succeeded'") == 0
    assert sql(fleet, "SELECT count(*) FROM runs") >= at_least


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_ms(work: Callable[[], object], times: int, pause: float = 0) -> float:
    seconds = []
    for _ in range(times):
        time.sleep(pause)
        seconds.append(timed(work))
    return statistics.median(seconds) * 1000


def family(*pids: int) -> list[psutil.Process]:
    return [each for pid in pids for each in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True))]


def keepers(folder: Path) -> list[psutil.Process]:
    """Those of the homes in a folder. A keeper is no child of its worker."""
    lines = ((each, " ".join(each.info["cmdline"] or ())) for each in psutil.process_iter(["cmdline"]))
    return [each for each, line in lines if "seams.keeper" in line and str(folder) in line]


def total(processes: Iterable[psutil.Process], of: Callable[[psutil.Process], float]) -> float:
    found = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += of(process)
    return found


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return total(processes, lambda process: sum(process.cpu_times()[:2]))


def megabytes(processes: Iterable[psutil.Process]) -> float:
    """Resident, with a page that several share counted for each."""
    return total(processes, lambda process: process.memory_info().rss) / 1e6


def peak_megabytes(processes: list[psutil.Process], work: Callable[[], object]) -> float:
    peak = 0.0
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(work)
        while wait([done], timeout=0.05).not_done:
            peak = max(peak, megabytes(processes))
    done.result()
    return peak


def share_of_a_core(processes: list[psutil.Process], seconds: float) -> float:
    before = cpu_seconds(processes)
    time.sleep(seconds)
    return (cpu_seconds(processes) - before) / seconds


def report(figures: object) -> None:
    print(json.dumps(figures, indent=2))
