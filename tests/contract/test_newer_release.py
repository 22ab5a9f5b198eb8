"""What a later release has written to the ledger is left to it, and holds up nothing else."""

import json

import pytest
from sqlalchemy import update
from support.desk import FOREVER, ME

from seams.domain.compatibility import unknown_among
from seams.domain.plans import checked
from seams.errors import Conflict
from seams.ledger import fleet, limits, runs, schedules, schema, workflows
from seams.records.limits import LimitSpec
from seams.records.routes import PLAIN_JOBS, Route
from seams.records.schedules import ScheduleSpec
from seams.records.workflows import WorkflowSpec


def unknown(route):
    return unknown_among(Route.parse(route).requirements)


def rewrite(desk, table, *where, **values):
    desk.write(lambda tx: tx(update(table).where(*where).values(**values)))


@pytest.mark.parametrize(
    ("newer", "named"),
    [
        ({"disk": 4}, "disk"),
        ({"version": 2}, "version=2"),
        ({"version": "2.0"}, "version=2.0"),
        ({"timeout": {"soft": 1, "hard": 2}}, "timeout"),
        ({"retries": 1000}, "retries"),
        ({"strict": "pipes"}, "strict=other"),
        ({"retry_on": ["memory"]}, "retry_on=memory"),
        ({"webhook": {"url": "http://localhost/", "headers": {}}}, "webhook.headers"),
    ],
)
def test_a_job_with_options_that_are_not_known_is_left_for_a_worker_that_knows_them(desk, newer, named):
    first, second = desk.job(), desk.job()
    rewrite(desk, schema.runs, schema.runs.c.id == first.id, spec=first.spec | newer)
    assert desk.write(runs.claim, desk.worker, [PLAIN_JOBS]).run.id == second.id
    left = desk.read(runs.get, first.id)
    assert (left.state, left.started_at, unknown(left.route)) == ("queued", None, [named])
    desk.write(fleet.set_declines, desk.worker.id, {left.route: ["it is too old"]})
    assert f"newer release, which knows the option {named}" in desk.read(runs.why, first.id).summary
    desk.cancel(first)
    assert desk.state(first) == "cancelled"
    with pytest.raises(Conflict, match=f"newer release .* {named}"):
        desk.write(runs.retry, first.id, ME)


def test_a_new_option_is_a_label_to_the_first_release(desk):
    route = Route.parse(desk.job(strict=True, labels={"gpu": "a100"}).route)
    assert json.loads(route.text) == {"kind": "job", "labels": {"gpu": "a100", "option:strict": "known"}}
    assert Route.parse(route.text) == route
    assert not unknown(route.text)


@pytest.mark.parametrize("text", ['{"gpus":2,"kind":"job"}', '{"kind":"job","sandbox":"vm"}', '{"kind":"vm"}'])
def test_a_route_with_a_need_that_is_not_known_is_read_and_kept(text):
    assert unknown(text)
    assert Route.parse(text).text == text


@pytest.mark.parametrize(
    ("column", "newer", "named"),
    [
        ("spec", {"holidays": "DE"}, "holidays"),
        ("spec", {"overlap": "merge"}, "overlap"),
        ("calendar", {"tz": "Mars", "cron": "@daily"}, "Mars"),
    ],
)
def test_a_schedule_that_cannot_be_read_shows_its_error_and_the_others_fire(desk, column, newer, named):
    def add(name, every):
        return desk.write(schedules.create_schedule, ScheduleSpec(name=name, every=every, job={"command": "true"}), ME)

    broken = [add(f"new-{number}", 5) for number in range(schedules.FIRED_AT_ONCE + 1)]
    stored = getattr(broken[0], column)
    rewrite(desk, schema.schedules, **{column: stored | newer})
    add("old", 10)
    desk.wait(11)
    assert [run.name for run in desk.take()] == ["old"]
    shown = {each.name: each for each in desk.read(schedules.page, 50, None).items}
    assert named in shown["new-0"].error
    assert (shown["new-0"].next, shown["old"].error) == ([], None)
    assert desk.write(schedules.pause_schedule, "new-1").paused
    rewrite(desk, schema.schedules, schema.schedules.c.id == broken[0].id, **{column: stored})
    desk.wait(0)
    assert [run.name for run in desk.take()] == ["new-0"]


def test_resuming_a_schedule_whose_timing_cannot_be_read_says_so(desk):
    row = desk.write(schedules.create_schedule, ScheduleSpec(every=5, job={"command": "true"}), ME)
    desk.write(schedules.pause_schedule, row.id)
    rewrite(desk, schema.schedules, calendar=row.calendar | {"holidays": "DE"})
    with pytest.raises(Conflict, match=r"cannot read the schedule.*holidays"):
        desk.write(schedules.resume_schedule, row.id)


def test_a_kept_workflow_that_cannot_be_read_is_not_fired(desk):
    flow = checked(WorkflowSpec.parse({"steps": {"it": {"run": "true"}}, "schedule": {"every": 5}}), {})
    kept = desk.write(workflows.keep_workflow, "it", flow, "test")[0]
    rewrite(desk, schema.workflows, spec=kept.spec | {"trigger": {}})
    desk.wait(6)
    [shown] = desk.read(schedules.page, 50, None).items
    assert (shown.last_run_id, "trigger" in shown.error) == (None, True)


def test_a_workflow_that_cannot_be_read_says_what_it_waits_for(desk):
    id = desk.write(workflows.start_workflow, checked(WorkflowSpec.parse({"steps": {"it": {"run": "true"}}}), {}), ME)
    rewrite(desk, schema.runs, schema.runs.c.id == id, spec=desk.read(runs.get, id).spec | {"version": 2})
    desk.finish(*desk.take())
    assert "newer release" in desk.read(runs.why, id).summary


def test_a_limit_with_one_more_field_still_holds(desk):
    desk.write(limits.set_limit, "one", LimitSpec(concurrency=1))
    rewrite(desk, schema.limits, spec={"concurrency": 1, "burst": 3})
    desk.job(limits=["one"]), desk.job(limits=["one"])
    assert (len(desk.take()), desk.read(limits.listing)[0].waiting) == (1, 1)


def test_a_kind_of_wait_that_is_not_known_is_left_alone(desk):
    job = desk.job(after=[desk.job().id])
    rewrite(desk, schema.waits, kind="signal", deadline=0)
    assert not desk.write(runs.wake_due, FOREVER)
    assert desk.state(job) == "waiting dependency"
