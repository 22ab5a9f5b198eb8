"""The kinds of run. A new one is a handler in its feature's folder, and a line here."""

from seams.ledger.transitions.files import UploadHandler
from seams.ledger.transitions.gates import GateHandler
from seams.ledger.transitions.job_handler import JobHandler
from seams.ledger.transitions.lifecycle import HANDLERS
from seams.ledger.transitions.turn_handler import TurnHandler
from seams.ledger.transitions.workflow_handler import WorkflowHandler


def register() -> None:
    for handler in (JobHandler(), TurnHandler(), WorkflowHandler(), GateHandler(), UploadHandler()):
        HANDLERS[handler.kind] = handler
