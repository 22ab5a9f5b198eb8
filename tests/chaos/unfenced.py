"""A plugin that takes fencing out of the worker that loads it, to show that the judge would notice."""

from fnmatch import fnmatch
from pathlib import Path

from seams.workers.activity import Interrupt
from seams.workers.turns import TurnActivity

from seams import kernel
from seams.ledger import runs
from seams.runtime.host import Host

inject = (Host,)


class Config(kernel.Config):
    workers: str


def row(workers="*"):
    return f"- {{id: unfenced, plugin: '{Path(__file__)}', config: {{workers: '{workers}'}}}}\n"


def apply(ctx, config):
    """The ledger takes any claim's writes, and a worker goes on with a turn whose claim has been superseded."""
    if not fnmatch(ctx[Host].name, config.workers):
        return
    interrupt = TurnActivity.interrupt
    runs.lifecycle._held = lambda run, claim: run
    TurnActivity.interrupt = lambda self, cause: cause is Interrupt.FENCED or interrupt(self, cause)
