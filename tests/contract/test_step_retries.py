"""Retrying one step or item, so that its workflow takes up the result."""

import pytest
from support.desk import ME

from seams.domain.plans import checked
from seams.errors import Conflict
from seams.ledger import runs, workflows
from seams.records.runs import State
from seams.records.workflows import WorkflowSpec

TRUE = {"run": "true"}
EACH = TRUE | {"for_each": [1, 2, 3]}
AFTER = TRUE | {"after": ["each"]}


def start(desk, **steps):
    id = desk.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps}), {}), ME)
    return desk.read(runs.get, id)


def taken(desk):
    desk.wait(1)
    return {f"{run.name}{run.memo.item or ''}": run for run in desk.take()}


def work(desk, failing=(), holding=()):
    ran = {}
    while some := taken(desk):
        for name, run in some.items():
            if name not in holding:
                desk.finish(run, "exit" if name in failing else None)
        ran |= some
    return ran


def retry(desk, run, in_workflow=False):
    desk.now += 1
    return desk.write(runs.retry, run.id, ME, in_workflow)


def results(desk, workflow_id):
    return [(each["item"], each["state"]) for each in desk.read(workflows.results, f"{workflow_id}/each", 0, 9)[0]]


@pytest.mark.parametrize("holding", ["each3", "other"])
def test_in_a_workflow_under_way_it_takes_the_failed_items_place(desk, holding):
    flow = start(desk, each=EACH, other=TRUE, report=AFTER, mail=EACH | {"after": ["report"]})
    first = work(desk, ["each1"], [holding])
    new, warnings = retry(desk, first["each1"])
    assert (new.parent_id, new.retry_of, new.memo.item, warnings) == (flow.id, first["each1"].id, 1, [])
    desk.finish(first[holding])
    assert sorted(work(desk)) == ["each1", "mail1", "mail2", "mail3", "report"]
    assert (desk.state(flow), desk.state(first["each1"])) == ("succeeded", "failed exit")
    assert results(desk, flow.id) == [(1, "succeeded"), (2, "succeeded"), (3, "succeeded")]


def test_of_an_ended_workflow_only_that_item_runs_again_and_the_retries_add_up(desk):
    flow = start(desk, build=TRUE, each=EACH | {"after": ["build"]}, report=AFTER)
    first = work(desk, ["each1", "each2", "each3"])
    second, _ = retry(desk, first["each2"])
    assert list(work(desk)) == ["each2"]
    assert results(desk, second.parent_id) == [(1, "failed"), (2, "succeeded"), (3, "failed")]
    (third, _), (fourth, _) = retry(desk, first["each3"]), retry(desk, first["each1"])
    assert third.parent_id == fourth.parent_id != second.parent_id
    assert sorted(work(desk)) == ["each1", "each3", "report"]
    states = [desk.read(runs.get, id).state for id in (flow.id, second.parent_id, third.parent_id)]
    assert states == ["failed", "failed", "succeeded"]
    with pytest.raises(Conflict, match=f"retried already, as {fourth.id}"):
        retry(desk, first["each1"], in_workflow=True)


def test_a_single_step_is_taken_up_and_another_that_failed_does_not_run(desk):
    start(desk, each=TRUE, lint=TRUE, report=AFTER)
    new, _ = retry(desk, work(desk, ["each", "lint"])["each"])
    assert sorted(work(desk)) == ["each", "report"]
    assert desk.read(runs.show, new.parent_id).error.startswith("The step lint failed.")
    desk.write(runs.retry, new.parent_id, ME)
    assert list(work(desk)) == ["lint"]


def test_a_gate_after_it_is_asked_again(desk):
    gate = {"approve": "Go?", "after": ["each"]}
    flow = start(desk, each=EACH | {"allow_failure": True}, gate=gate)

    def gate_now():
        return desk.read(runs.get, desk.read(workflows.progress, flow.id).items[1].run_id)

    failed, asked = work(desk, ["each2"])["each2"], gate_now()
    retry(desk, failed)
    assert (desk.state(asked), desk.state(gate_now())) == ("cancelled", "waiting dependency")
    work(desk)
    assert (desk.state(flow), desk.state(gate_now())) == ("running", "waiting approval")


def test_a_later_job_that_has_run_is_repeated_only_if_that_is_asked_for(desk):
    start(desk, each=EACH | {"allow_failure": True}, deploy=AFTER)
    first = work(desk, ["each1", "each2"], ["deploy"])
    with pytest.raises(Conflict, match="has gone on to deploy"):
        retry(desk, first["each1"], in_workflow=True)
    desk.finish(first["deploy"])
    alone, [warning] = retry(desk, first["each1"])
    assert alone.parent_id is None and "deploy has run since" in warning
    assert list(work(desk)) == ["each"]
    retry(desk, first["each1"], in_workflow=True)
    assert sorted(work(desk)) == ["deploy", "each1"]


def test_an_item_of_a_cancelled_workflow_does_not_revive_it(desk):
    flow = start(desk, each=EACH, deploy=AFTER)
    failed = work(desk, ["each1"], ["each2"])["each1"]
    desk.cancel(flow)
    alone, [warning] = retry(desk, failed)
    assert alone.parent_id is None and f"Retry the workflow, {flow.id}" in warning


def test_what_has_no_place_in_a_workflow_is_refused_if_it_must_not_run_alone(desk):
    lone = desk.job("lone")
    start(desk, each=EACH)
    ran = work(desk, ["lone", "each1"])
    for run, cause in [(lone, "no step or item"), (ran["each2"], "It succeeded")]:
        with pytest.raises(Conflict, match=cause):
            retry(desk, run, in_workflow=True)
    assert work(desk) == {}


@pytest.mark.parametrize("failing", [["each1"], ["each1", "each2"]], ids=["the only failure", "one of two"])
@pytest.mark.parametrize("waiting", [False, True], ids=["at once", "after its end"])
def test_retrying_an_item_and_then_its_workflow_runs_the_later_steps_once(desk, failing, waiting):
    """As it did in the first release, where the item ran alone."""
    flow = start(desk, each=EACH, deploy=AFTER)
    retry(desk, work(desk, failing)["each1"])
    if waiting:
        work(desk)
    again, _ = retry(desk, flow)
    work(desk)
    started = [
        run.name for run in desk.read(runs.page, runs.Filter(), 99, None).items if not run.kept_from and run.worker
    ]
    assert (started.count("deploy"), desk.state(again)) == (1, "succeeded")
    assert len(started) == 3 + len(failing) + 1


def test_the_failures_that_a_retry_keeps_are_not_listed_as_having_ended_again(desk):
    flow = start(desk, each=EACH)
    first = work(desk, ["each1", "each2"])
    retry(desk, first["each1"])
    found = desk.read(runs.page, runs.Filter(state=[State.FAILED], ended_since=0), 9, None).items
    assert {run.id for run in found} == {flow.id, first["each1"].id, first["each2"].id}
