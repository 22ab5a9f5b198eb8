"""A gigabyte of output through a worker to a spill folder, beside a redirect to a file on the same disk."""

import os
import statistics
import subprocess

import stage

BYTES = 10**9
COMMAND = f"yes 'A line of some test run, about as long as most are: passed' | head -c {BYTES}"


def measure(rounds: int = 3) -> dict[str, float]:
    taken: dict[str, list[float]] = {"redirect_s": [], "synced_redirect_s": [], "seams_s": [], "added_megabytes": []}
    for _ in range(rounds):
        with stage.service() as fleet:
            fleet.worker()
            fleet.finish(fleet.job("seq 100000"))
            file = fleet.folder / "redirected"
            for name, then in (("redirect_s", ""), ("synced_redirect_s", f"; sync {file}")):
                os.sync()
                line = f"{COMMAND} >{file}{then}"
                taken[name].append(stage.timed(lambda line=line: subprocess.run(["bash", "-c", line], check=True)))
                file.unlink()
            os.sync()
            processes = stage.family(*(role.pid for role in fleet.roles)) + stage.keepers(fleet.folder)
            before = stage.megabytes(processes)

            def run(fleet=fleet) -> None:
                assert fleet.finish(fleet.job(COMMAND), 300)["stdout"]["bytes"] == BYTES

            peak = stage.peak_megabytes(processes, lambda run=run: taken["seams_s"].append(stage.timed(run)))
            taken["added_megabytes"].append(peak - before)
    return {name: statistics.median(values) for name, values in taken.items()}


if __name__ == "__main__":
    stage.report(measure())
