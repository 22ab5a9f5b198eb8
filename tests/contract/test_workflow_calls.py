"""What the calls of a Python workflow may ask for, and what they keep from expiring."""

import pytest
from support.desk import ME

from seams.errors import Forbidden
from seams.ledger import artifacts, functions, retention, runs
from seams.records.files import Upload
from seams.records.python_workflows import Call, PythonWorkflow

WHOLE = "run_" + "a" * 16


def flow(code=WHOLE, **options):
    return PythonWorkflow.parse({"function": {"code": code, "module": "flows", "name": "main"}} | options)


def job(**options):
    return Call(verb="run", body={"command": "true"} | options)


def uploaded(desk):
    id = desk.write(artifacts.begin_upload, Upload.parse({"files": [{"path": "a.py", "bytes": 1}]}), ME).id
    desk.write(runs.cancel, id, "test")
    return id


def expired(desk):
    desk.wait(1)
    return {id for rule in retention.RULES for id in desk.read(retention.find_expired, rule, 1e12, retention.START)[0]}


def started(desk):
    """Returns a way to make one call of a workflow that is under way, which gives the call's outcome."""
    desk.write(functions.start_function, spec := flow(uploaded(desk)), ME)
    [run] = desk.take()
    return lambda call: desk.write(functions.start, run, call, functions.request_of(spec, call))


@pytest.mark.parametrize(
    "options",
    [
        {"secrets": ["OTHER"]},
        {"repo": "/srv/private"},
        {"webhook": {"url": "http://127.0.0.1:9/never-sent"}},
        {"volume": "other"},
        {"workspace": "other"},
        {"start_from": "run_a"},
        {"after": ["run_a"]},
        {"fetch": ["run_a/step"]},
    ],
)
def test_a_call_gains_nothing_that_its_workflows_sandbox_lacks(options):
    functions.request_of(flow(), job(**options))
    with pytest.raises(Forbidden):
        functions.request_of(flow(sandbox="read-only", secrets=["OWN"]), job(**options))


def test_a_call_from_a_sandbox_may_have_its_workflows_secrets_and_the_runs_that_it_knows():
    spec = functions.request_of(flow(sandbox="read-only", secrets=["OWN"]), job(secrets=["OWN"], start_from=WHOLE))
    assert (spec.secrets, spec.start_from, spec.sandbox, spec.network) == (["OWN"], WHOLE, "read-only", False)


def test_a_kept_workflow_that_is_called_keeps_its_code_when_it_is_replaced(desk):
    make, old = started(desk), uploaded(desk)
    desk.write(functions.apply, "kept", flow(old), "test", False)
    child = make(Call(verb="workflow", body={"target": {"name": "kept"}}))["id"]
    desk.write(functions.apply, "kept", flow(uploaded(desk)), "test", False)
    assert old not in expired(desk)
    desk.write(runs.cancel, child, "test")
    assert old in expired(desk)


def test_a_call_that_is_shared_by_its_key_stays_while_any_of_its_workflows_may_be_replayed(desk):
    first, second = started(desk), started(desk)
    shared = first(job(key="once"))["id"]
    assert second(job(key="once"))["id"] == shared
    desk.write(runs.cancel, owner := desk.read(runs.get, shared).parent_id, "test")
    desk.write(functions.replay, runs.Claim.of(desk.read(runs.get, owner)), functions.Progress(0, None), None)
    assert not expired(desk) & {shared, owner} and desk.read(runs.get, owner).state.final
