"""A workflow's steps of `ask`, which get their session only when they begin."""

import random

import pytest
from support.desk import ME

from seams.domain.plans import checked
from seams.ledger import runs, workflows
from seams.records.workflows import WorkflowSpec


@pytest.mark.parametrize(
    ("condition", "event", "state"),
    [
        ("failure", lambda desk, id: desk.finish(*desk.take()), "skipped"),
        ("success", lambda desk, id: desk.finish(*desk.take(), "exit"), "failed"),
        ("success", lambda desk, id: desk.write(runs.cancel, id, "test"), "cancelled"),
        ("success", lambda desk, id: desk.wait(61), "cancelled"),
    ],
    ids=["condition", "dependency", "cancel", "timeout"],
)
def test_one_that_never_begins_still_ends(desk, condition, event, state):
    steps = {"build": {"run": "true"}, "fix": {"ask": "Fix it", "after": ["build"], "if": condition}}
    id = desk.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps, "timeout": 60}), {}), ME)
    event(desk, id)
    assert desk.read(workflows.step_runs_after, id, "fix", 0, 1)[0].state == state
    assert all(step.state.final for step in desk.read(workflows.progress, id).items)


@pytest.mark.parametrize("key", ["a\0b", random.Random(1).randbytes(5000).hex()], ids=["nul", "long"])
def test_any_text_will_do_as_a_sessions_key(desk, key):
    steps = {"triage": {"ask": "Look", "session_key": "{{ inputs.key }}"}}
    flows = [checked(WorkflowSpec.parse({"steps": steps}), {"key": each}) for each in (key, key, f"{key}.")]
    started = [desk.write(workflows.start_workflow, flow, ME) for flow in flows]
    first, again, other = (desk.read(workflows.step_runs_after, id, "triage", 0, 1)[0].session_id for id in started)
    assert first == again != other
