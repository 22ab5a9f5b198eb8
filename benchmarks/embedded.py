"""The service of `seams up`, with Redis and with the broker that a machine without it gets."""

import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import stage
from support.command_line import CommandLine

IDLE_SECONDS = 20


def _without_redis(folder: Path) -> str:
    (programs := folder / "bin").mkdir()
    for name in ("bash", "sh", "true", "bwrap"):
        (programs / name).symlink_to(shutil.which(name) or name)
    return str(programs)


def with_broker(redis: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="seams-benchmark-") as scratch:
        path, starts = os.environ["PATH"] if redis else _without_redis(Path(scratch)), []
        for number in range(3):
            with CommandLine(Path(scratch, str(number)), PATH=path) as seams:
                starts.append(stage.timed(lambda: seams("up", "--detach")))
        with CommandLine(Path(scratch, "idle"), PATH=path) as seams:
            seams("run", "--", "true")
            run_ms = stage.median_ms(lambda: seams("run", "--", "true"), 21)
            time.sleep(3)
            processes = [*{*stage.family(seams.service()["pid"]), *stage.keepers(seams.home)}]
            assert any(each.name() == "redis-server" for each in processes) == redis
            return {
                "cold_start_s": statistics.median(starts),
                "run_ms": run_ms,
                "idle_core": stage.share_of_a_core(processes, IDLE_SECONDS),
                # The roles are forks of one process, so a page that they share is counted once.
                "megabytes": stage.total(processes, lambda each: each.memory_full_info().pss) / 1e6,
            }


def measure() -> dict[str, dict[str, float]]:
    return {"redis": with_broker(True), "stand-in": with_broker(False)}


if __name__ == "__main__":
    stage.report(measure())
