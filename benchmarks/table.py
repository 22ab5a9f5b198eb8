"""Every target beside what is measured now. `benchmarks/run table compare output` measures only those parts."""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CHART = HERE.parent / "docs" / "performance.png"

Rows = Iterator[tuple[str, str, str, bool]]
"""The measure, its target, what was found, and whether that meets the target."""


def compare(found: Any) -> Rows:
    chart = [f"{os.environ['PEERS']}/venv/bin/python", HERE / "peers" / "chart.py", CHART]
    subprocess.run(chart, input=json.dumps(found), text=True, check=True)

    def beside(measure: str, key: str, unit: str, peer: str, target: float, theirs: str = "") -> Any:
        ours, other = found["seams"][key], found[peer.lower()][theirs or key]
        met, bound = (ours / other <= target, "at most") if unit == "ms" else (ours / other >= target, "at least")
        figures = f"{ours:.1f} against {other:.1f} ms" if unit == "ms" else f"{ours:.0f} against {other:.0f}"
        return measure, f"{bound} {target:g} of {peer}", f"{ours / other:.2f} ({figures})", met

    for peer, target in (("Celery", 1), ("DBOS", 1.75)):
        yield beside("Jobs a second, over 16 connections", "jobs_a_second", "", peer, target)
    for how, key, target in (
        ("over one connection", "one_connection", 0.75),
        ("in batches of 1,000", "batches", 1.1),
        ("as one fan-out", "fan_out", 0.9),
    ):
        yield beside(f"Jobs a second, {how}", f"{key}_a_second", "", "Celery", target, "jobs_a_second")
    for peer, target in (("Celery", 2.5), ("DBOS", 0.4)):
        yield beside("Idle submit to result", "latency_ms", "ms", peer, target)
    yield beside("An agent's step", "step_ms", "ms", "DBOS", 1)


def chains(found: Any) -> Rows:
    for measure, ours, theirs, other, target in (
        ("A step in a chain of 200", found["long"], found["short"], "one in 20", 1.3),
        ("There, if each names all before it", found["dense"], found["long"], "a plain chain's", 1.5),
    ):
        figures = f"{ours / theirs:.2f} ({ours:.1f} against {theirs:.1f} ms)"
        yield measure, f"at most {target} of {other}", figures, ours / theirs <= target


def functions(found: Any) -> Rows:
    ours, scale = found["seams"], found["at_scale"]
    rate, dbos, celery = (found[name]["tasks_a_second"] for name in ("seams", "dbos", "celery"))
    figures = f"{rate / dbos:.2f} ({rate:.0f} against {dbos:.0f}; Celery {celery:.0f})"
    yield "Python tasks that do nothing, a second", "at least 1.5 of DBOS", figures, rate >= 1.5 * dbos
    for measure, target, own, other in (
        ("A `flow.step`", "at most 1 of a DBOS step", ours["step_ms"], found["dbos"]["step_ms"]),
        (
            "A `flow.call(…).result()`",
            "at most 1 of a Temporal activity",
            ours["call_ms"],
            found["temporal"]["call_ms"],
        ),
    ):
        yield measure, target, f"{own / other:.2f} ({own:.1f} against {other:.1f} ms)", own <= other
    short, long = scale["call_ms_after_100"], scale["call_ms_after_10000"]
    figures = f"{long / short:.2f} ({long:.1f} against {short:.1f} ms)"
    yield "A call after 10,000 others", "as after 100", figures, long / short < 1.2
    added = scale["added_megabytes"]
    yield "10,000 sleeping Python workflows", "no worker memory", f"{added:+.0f} MB", added < 5


def agents(found: Any) -> Rows:
    streams, parked, seconds = found["streams"], found["parked"], found["sleepers"]["seconds"]
    yield (
        "1,000 model streams on one worker",
        "under 1 GB, no lease missed",
        f"{streams['megabytes']:.0f} MB; {streams['least_lease_left_s']:.1f} s of the lease always left",
        streams["megabytes"] < 1000 and not streams["taken_over"],
    )
    added = parked["all_worker_megabytes"] - parked["one_worker_megabytes"]
    yield (
        "100,000 parked turns, beside one",
        "no worker memory or idle CPU",
        f"{added:+.0f} MB; {parked['all_core']:.1%} of a core against {parked['one_core']:.1%}",
        added < 5 and parked["all_core"] - parked["one_core"] < 0.005,
    )
    yield "100 agents that sleep 5 s, on one slot", "well under 30 s", f"{seconds:.1f} s", seconds < 20
    short, long = found["long_sessions"].values()
    figures = f"{long / short:.2f} ({long:.1f} against {short:.1f} ms)"
    yield "A step's ledger time at 10,000 events", "as at 1,000", figures, long / short < 1.2


def output(found: Any) -> Rows:
    added, ours = found["added_megabytes"], found["seams_s"]
    theirs = min(found["redirect_s"], found["synced_redirect_s"])
    yield "1 GB of output: added memory", "under 100 MB", f"{added:.0f} MB", added < 100
    figures = f"{theirs / ours:.2f} ({ours:.1f} against {theirs:.1f} s)"
    yield "1 GB of output: speed", "at least 0.33 of a redirect", figures, theirs / ours >= 1 / 3


def backlog(found: Any) -> Rows:
    for state, (few, many) in found.items():
        keys = {"claim": "claim_ms", "submit": "submit_ms", "list": "/runs"}
        ratios = {name: many[key] / few[key] for name, key in keys.items()}
        figures = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        yield f"A million runs {state}", "at most 1.5 of 10,000", figures, max(ratios.values()) <= 1.5
    few, many = (each["redis_megabytes"] for each in found["queued"])
    yield "Redis with a million runs queued", "flat", f"{many:.1f} against {few:.1f} MB", many < few * 1.2
    ms, path = max((ms, path) for _, many in found.values() for path, ms in many.items() if path.startswith("/"))
    yield "The slowest list with a million runs", "under 100 ms", f"{ms:.0f} ms (`{path}`)", ms < 100


def fan_out(found: Any) -> Rows:
    few, many = found.values()
    stored, gap = many["all_stored_seconds"], many["longest_between_renewals_seconds"]
    figures = f"{many['accepted_seconds']:.1f} s, all stored in {stored:.1f} s; renewals at most {gap:.1f} s apart"
    yield "A fan-out of 10,000", "accepted in 5 s, leases renewed", figures, many["accepted_seconds"] < 5 and gap < 5
    ratio = many["ms_an_item"] / few["ms_an_item"]
    yield "Its cost an item", "at most 1.5 of 1,000", f"{ratio:.2f}", ratio <= 1.5


def schedules(found: Any) -> Rows:
    few, many = (each["idle_share_of_a_core"] for each in found.values())
    figures = f"{many:.1%} of a core against {few:.1%}"
    yield "An idle scheduler with 100,000 schedules", "as with 10", figures, many - few < 0.003
    late = found[max(found)]["late_p99_ms"]
    yield "A due run starts, 99th percentile", "within 250 ms", f"{late:.0f} ms", late < 250


def scaling(found: Any) -> Rows:
    share = min(rate / (workers * found[1]) for workers, rate in found.items())
    yield "Jobs that sleep, on 1 to 8 workers", "at least 90% of linear", f"{share:.0%}", share >= 0.9


def embedded(found: Any) -> Rows:
    for broker, each in found.items():
        figures = f"{each['idle_core']:.1%}, {each['megabytes']:.0f} MB"
        met = each["idle_core"] < 0.02 and each["megabytes"] < 350
        yield f"The idle embedded service ({broker})", "under 2% of a core and 350 MB", figures, met
    run, start = (max(each[key] for each in found.values()) for key in ("run_ms", "cold_start_s"))
    yield "`seams run -- true`", "under 300 ms", f"{run:.0f} ms", run < 300
    yield "A cold start of the service", "under 4 s", f"{start:.1f} s", start < 4


def snapshots(found: Any) -> Rows:
    for measure, ours, theirs, peer in (
        ("A snapshot of one change in 20,000 files", found["change_s"], found["status_s"], "`git status`"),
        ("Restoring 20,000 files", found["restore_s"], found["clone_s"], "`git clone`"),
    ):
        figures = f"{ours / theirs:.2f} ({ours * 1000:.0f} against {theirs * 1000:.0f} ms)"
        yield measure, f"at most 2 of {peer}", figures, ours / theirs <= 2
    yield "What that change stores", "under 100 KB", f"{found['bytes'] / 1000:.0f} KB", found["bytes"] < 100_000
    ratio, added = found["ten_sessions_bytes"] / found["one_session_bytes"], found["added_megabytes"]
    yield "What ten sessions on one repository store", "at most 1.25 of one", f"{ratio:.2f}", ratio <= 1.25
    yield "A file of 5 GB, stored and restored: added memory", "under 100 MB", f"{added:.0f} MB", added < 100


PARTS = {
    each.__name__: each
    for each in (compare, chains, functions, agents, output, snapshots, backlog, fan_out, schedules, scaling, embedded)
}

if __name__ == "__main__":
    lines = ["| Measure | Target | Measured | |", "| --- | --- | --- | --- |"]
    for name in sys.argv[1:] or PARTS:
        found = importlib.import_module(name).measure()
        print(name, json.dumps(found), file=sys.stderr)
        lines += [f"| {' | '.join(row)} | {'met' if met else '**missed**'} |" for *row, met in PARTS[name](found)]
    print("\n".join(lines))
