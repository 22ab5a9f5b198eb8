import shutil
import sys
import tempfile
from pathlib import Path

import click

from chaos import faults, unfenced
from chaos.trial import trial


@click.command()
@click.option("--runs", type=click.IntRange(1, 100_000), default=5000, show_default=True)
@click.option("--faults", "count", type=click.IntRange(1, 10_000), default=100, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--without-fencing", is_flag=True, help="Patch fencing out of the workers. The run must then fail.")
def main(runs, count, seed, without_fencing):
    """Run a fleet through faults, and print the figures. Exits 1 if a promise was broken, and then keeps the logs."""
    folder = Path(tempfile.mkdtemp(prefix="seams-chaos-"))
    click.echo(f"Seed {seed}. The logs and marks are in {folder}.", err=True)
    verdict = trial(folder, seed, runs, faults.plan(seed, count), composition=unfenced.row() * without_fencing)
    click.echo(verdict)
    if verdict.broken:
        sys.exit(1)
    shutil.rmtree(folder)


main(prog_name="bin/chaos")
