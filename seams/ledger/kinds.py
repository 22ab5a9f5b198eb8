"""The kinds of run. A new one is a handler in its feature's folder, and a line here."""

from seams.ledger.artifacts.uploads import UploadHandler
from seams.ledger.functions.handler import FunctionHandler
from seams.ledger.jobs.handler import JobHandler
from seams.ledger.runs.lifecycle import HANDLERS
from seams.ledger.sessions.handler import TurnHandler
from seams.ledger.workflows.gates import GateHandler


def register() -> None:
    for handler in (JobHandler(), TurnHandler(), FunctionHandler(), GateHandler(), UploadHandler()):
        HANDLERS[handler.kind] = handler
