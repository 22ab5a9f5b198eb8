"""What the run of a workflow stores."""

from typing import Any

from seams.domain.plans import Plan
from seams.errors import InvalidInput
from seams.ledger.runs import RunRow
from seams.records.base import Record
from seams.records.options import SPEC_VERSION
from seams.records.workflows import WorkflowSpec

MAX_PLANS = 64
_PLANS: dict[str, Plan] = {}


class StartedWorkflow(Record):
    workflow: dict[str, Any] = {}
    """Its definition, less the items. The record of a schedule's occurrence that did not run has none."""
    inputs: dict[str, Any] = {}
    version: int = SPEC_VERSION
    webhook: dict[str, Any] | None = None
    earlier: list[str] = []
    """Of a retry: the workflows that it repeats, latest first."""
    kept: list[str] = []
    """Of a retry: the steps that do not run again."""

    @classmethod
    def of(cls, run: RunRow) -> "StartedWorkflow":
        return cls.model_validate(run.spec)

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude=set() if self.webhook else {"webhook"})

    def plan(self, run_id: str) -> Plan:
        """A run's definition never changes, and each of its steps needs the plan."""
        if self.version > SPEC_VERSION:
            raise InvalidInput(f"its options are of version {self.version}, which only a newer release reads")
        if not (plan := _PLANS.get(run_id)):
            if len(_PLANS) >= MAX_PLANS:
                _PLANS.clear()
            plan = _PLANS[run_id] = Plan(WorkflowSpec.parse(self.workflow))
        return plan
