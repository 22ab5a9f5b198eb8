import math
import shutil
import sys
import tempfile
from pathlib import Path

import click

from chaos import disks, faults, unfenced
from chaos.machines import Machines, SQLite
from chaos.stage import Stage
from chaos.trial import trial

STAGES = {"runs": Stage, "sqlite": SQLite, "machines": Machines}


@click.command()
@click.option("--runs", type=click.IntRange(1, 100_000), default=5000, show_default=True)
@click.option("--faults", "count", type=click.IntRange(1, 10_000), default=100, show_default=True)
@click.option("--sessions", type=click.IntRange(1, 10_000), default=150, show_default=True, help="On disks that go.")
@click.option(
    "--only", type=click.Choice([*STAGES, "disks"]), help="One part. `machines` needs root, and runs only so."
)
@click.option(
    "--minutes", type=click.FloatRange(0, min_open=True), help="Begin nothing after that, and judge the rest."
)
@click.option("--seed", default=1, show_default=True)
@click.option("--without-fencing", is_flag=True, help="Patch fencing out of the workers. The run must then fail.")
def main(runs, count, sessions, only, minutes, seed, without_fencing):
    """Run a fleet through faults, and print the figures. Exits 1 if a promise was broken, and then keeps the logs."""
    folder = Path(tempfile.mkdtemp(prefix="seams-chaos-"))
    click.echo(f"Seed {seed}. The logs and marks are in {folder}.", err=True)
    verdicts = []
    parts = [only] if only else ["runs"] if without_fencing else ["runs", "sqlite", "disks"]
    for part in (each for each in parts if each in STAGES):
        plan, patch = faults.plan(seed, count, STAGES[part].faults), unfenced.row() * without_fencing
        verdict = trial(
            folder / part, seed, runs, plan, on=STAGES[part], composition=patch, minutes=minutes or math.inf
        )
        verdicts.append(verdict)
        click.echo(f"The part `{part}`:\n{verdict}")
    for store in ("a folder", "S3") if "disks" in parts else ():
        place = folder / store.split()[-1]
        verdicts.append(disks.trial(place, seed, sessions, max(1, sessions // 6), s3=store == "S3"))
        click.echo(f"Workers that lose their disks, with snapshots in {store}:\n{verdicts[-1]}")
    if any(verdict.broken for verdict in verdicts):
        sys.exit(1)
    shutil.rmtree(folder)


main(prog_name="bin/chaos")
