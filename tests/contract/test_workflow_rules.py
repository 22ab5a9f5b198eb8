"""What a workflow does with retries, cancels, and output that is not all there."""

import pytest
from support.desk import ME

from seams.domain.plans import checked
from seams.domain.unsent_output import remark
from seams.errors import Conflict
from seams.ledger import jobs, runs, schedules, schema, workflows
from seams.ledger.runs import Claim
from seams.records.runs import Output, Result
from seams.records.workflows import WorkflowSpec

TRUE = {"run": "true"}
CUT_SHORT = Output(preview="a\n[9 bytes left out]\nz\n", bytes=25_000)


def start(desk, **steps):
    id = desk.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": steps}), {}), ME)
    return desk.read(runs.get, id)


def work(desk, failing=()):
    """Run all that can start. Returns what ran: each step's name, with its item."""
    ran = []
    while taken := desk.take():
        for run in taken:
            ran.append(f"{run.name}{run.memo.item or ''}")
            desk.finish(run, "exit" if ran[-1] in failing else None)
    return sorted(ran)


def end_with(desk, run, **result):
    desk.write(jobs.finish_job, Claim.of(run), jobs.Ending(Result(exit_code=0, **result)))


def test_a_retry_runs_a_step_again_if_one_before_it_runs_again(desk):
    first = start(
        desk,
        build=TRUE,
        docs=TRUE | {"after": ["build"]},
        test=TRUE | {"after": ["build"], "for_each": [1, 2]},
        report=TRUE | {"after": ["test"], "if": "always"},
        mail=TRUE | {"after": ["report"], "for_each": [1, 2]},
        page=TRUE | {"after": ["test"], "if": "failure"},
    )
    assert work(desk, ["test2"]) == ["build", "docs", "mail1", "mail2", "page", "report", "test1", "test2"]
    second = desk.write(runs.retry, first.id, ME)[0]
    assert work(desk) == ["mail1", "mail2", "report", "test2"]
    assert desk.state(second) == "succeeded"
    assert {step.name: step.state for step in desk.read(workflows.progress, second.id).items}["page"] == "skipped"
    with pytest.raises(Conflict, match="nothing to do"):
        desk.write(runs.retry, second.id, ME)


def test_a_failure_that_was_allowed_is_something_to_retry(desk):
    first = start(desk, build=TRUE, lint=TRUE | {"allow_failure": True})
    work(desk, ["lint"])
    desk.write(runs.retry, first.id, ME)
    assert (desk.state(first), work(desk)) == ("succeeded", ["lint"])


def test_no_item_is_claimed_after_a_cancel_and_those_that_run_are_told_at_once(desk):
    flow = start(desk, each=TRUE | {"for_each": list(range(2100))})
    desk.wait(1), desk.wait(1)
    running = desk.write(runs.claim, desk.worker, desk.read(runs.queued_routes)).run
    desk.cancel(flow)
    assert desk.read(runs.get, running.id).cancelled_by == "test"
    assert desk.read(runs.queued_routes), "the cancel was to leave items for the scheduler"
    assert desk.write(runs.claim, desk.worker, desk.read(runs.queued_routes)).run is None


def test_a_job_that_needs_a_skipped_run_fails(desk):
    flow = start(desk, build=TRUE, page=TRUE | {"after": ["build"], "if": "failure"})
    skipped = desk.read(workflows.progress, flow.id).items[1].run_id
    early = desk.job(after=[skipped])
    assert work(desk) == ["build"]
    assert desk.state(early) == desk.state(desk.job(after=[skipped])) == "failed dependency"
    assert "ended as skipped" in desk.read(runs.why, early.id).summary


def test_a_step_waits_for_output_that_it_reads_until_that_is_stored(desk):
    flow = start(desk, list=TRUE, each=TRUE | {"for_each": {"from": "list"}}, other=TRUE | {"after": ["list"]})
    [lister] = desk.take()
    end_with(desk, lister, stdout=CUT_SHORT, unsent=True)
    desk.wait(600)
    assert work(desk) == ["other"]
    assert "each: It waits for output of list" in desk.read(runs.why, flow.id).summary
    stored = Result(stdout=CUT_SHORT.model_copy(update={"locator": "spill://it"}))
    desk.write(jobs.attach_output, lister.id, 1, stored, [], "a\nb\nz\n")
    desk.wait(3)
    assert (work(desk), desk.state(flow)) == (["eacha", "eachb", "eachz"], "succeeded")


def test_a_step_that_reads_results_waits_for_each_items_output(desk):
    start(desk, each=TRUE | {"for_each": [1]}, sum={"run": 'cat "$SEAMS_RESULTS"', "after": ["each"]})
    [item] = desk.take()
    end_with(desk, item, stdout=CUT_SHORT, unsent=True)
    assert work(desk) == []
    desk.write(jobs.attach_output, item.id, 1, Result(stdout=CUT_SHORT), [])
    desk.wait(3)
    assert work(desk) == ["sum"]


@pytest.mark.parametrize(
    "result", [{"stdout": Output(preview="a\nz\n", bytes=4), "cut": True}, {}], ids=["cut", "lost"]
)
def test_output_that_is_lost_gives_no_items(desk, result):
    flow = start(desk, list=TRUE, each=TRUE | {"for_each": {"from": "list"}})
    end_with(desk, *desk.take(), **result)
    assert (work(desk), desk.state(flow)) == ([], "failed error")
    assert "was lost" in desk.read(runs.why, flow.id).summary


def test_keeping_a_workflow_says_what_becomes_of_its_schedule(desk):
    def keep(**more):
        flow = checked(WorkflowSpec.parse({"steps": {"it": TRUE}} | more), {})
        return " ".join(desk.write(workflows.keep_workflow, "it", flow, "test")[2])

    assert keep(schedule={"every": "1h"}) == keep(schedule={"every": 3600}) == ""
    desk.write(schedules.edit_schedule, "it", {"every": 60})
    assert "timing was edited" in keep(schedule={"every": "1h"})
    desk.write(schedules.pause_schedule, "it")
    assert "is paused" in keep(schedule={"every": "2h"})
    assert "is removed" in keep()
    assert keep() == ""


def test_a_workflow_does_not_take_over_a_remark_on_the_store_that_will_pass(desk):
    flow = start(desk, slow=TRUE)
    result = Result(error=f"It ran past its timeout. {remark('It is full.')}", unsent=True)
    desk.write(jobs.finish_job, Claim.of(*desk.take()), jobs.Ending(result, "timeout"))
    assert desk.read(runs.show, flow.id).error == "The step slow failed. It ran past its timeout."


def test_why_leads_to_the_step_that_no_worker_can_run(desk):
    desk.write(lambda tx: tx(schema.workers.delete()))
    flow, fanned = start(desk, push=TRUE), start(desk, push=TRUE | {"for_each": [1, 2]})
    [step] = desk.read(workflows.progress, flow.id).items
    assert f"For what push needs, see `seams why {step.run_id}`." in desk.read(runs.why, flow.id).summary
    assert f"see `seams ls --parent {fanned.id}`." in desk.read(runs.why, fanned.id).summary
