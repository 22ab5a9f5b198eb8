"""Steps that read the output of others, and run only when a condition holds."""

import json
import re

import pytest
from support.desk import ME

from seams.client.workflow_file import WorkflowFile
from seams.domain.conditions import Condition
from seams.domain.plans import checked
from seams.domain.workflow_warnings import warnings_of
from seams.errors import InvalidInput
from seams.ledger import approvals, jobs, runs, workflows
from seams.records.runs import Output, Result
from seams.records.workflows import WorkflowSpec

TRUE = {"run": "true"}
HIGH = "steps.triage.output.severity == 'high'"


def check(steps, **inputs):
    return checked(WorkflowSpec.parse({"steps": steps}), inputs)


def start(desk, steps, **inputs):
    return desk.write(workflows.start_workflow, check(steps, **inputs), ME)


def work(desk, failing=(), **printed):
    """Run all that can start. Returns each one's variables, under its step's name and its item."""
    ran = {}
    while taken := desk.take():
        for run in taken:
            ran[name := f"{run.name}{run.memo.item or ''}"] = run.spec.get("env", {})
            text = printed.get(name, "")
            whole = len(text) < 1000
            stdout = Output(preview=text[:1000], bytes=len(text), locator=None if whole else "spill://it")
            listed = None if whole or not run.memo.lists else text
            ending = jobs.Ending(Result(stdout=stdout), "exit" if name in failing else None, listed=listed)
            desk.write(jobs.finish_job, runs.Claim.of(run), ending)
    return ran


def states(desk, id):
    return {step.name: step.state for step in desk.read(workflows.progress, id).items}


def test_an_output_and_a_path_into_it_are_filled_in_and_order_the_steps(desk):
    env = {
        "ALL": "{{ steps.version.output }}",
        "ONE": "{{steps.scan.output.hosts.1}}",
        "EACH": "{{ steps.each.output }}",
    }
    id = start(
        desk,
        {
            "use": TRUE
            | {"env": env | {"OTHER": "{{ steps.nobody.output }}"}, "tags": ["v{{ steps.version.output }}"]},
            "gate": {"approve": "Ship {{ steps.version.output }}?"},
            **dict.fromkeys(["version", "scan"], TRUE),
            "each": TRUE | {"for_each": [1, 2]},
        },
    )
    scan = json.dumps({"padding": "x" * 20_000, "hosts": ["a", "{{ inputs.b }}"]})
    ran = work(desk, version="1.10\n", scan=scan, each1="one\n", each2='{"n": 2}')
    filled = {"ALL": "1.10", "ONE": "{{ inputs.b }}", "EACH": '["one", {"n": 2}]'}
    assert ran["use"] == filled | {"OTHER": "{{ steps.nobody.output }}"}
    assert [run.name for run in desk.read(runs.page, runs.Filter(tag="v1.10"), 5, None).items] == ["use"]
    assert desk.read(approvals.find, id).prompt == "Ship 1.10?"


def test_a_path_that_leads_nowhere_fails_its_step(desk):
    id = start(desk, {"scan": TRUE, "use": TRUE | {"env": {"A": "{{ steps.scan.output.host }}"}}})
    assert list(work(desk, scan='{"hosts": []}')) == ["scan"]
    assert "steps.scan.output has no 'host'. It has: hosts" in desk.read(runs.show, id).error


def test_what_comes_only_after_a_step_that_was_turned_down_is_skipped(desk):
    steps = {
        "triage": TRUE,
        "page": TRUE | {"when": HIGH, "env": {"WHO": "{{ steps.triage.output.owner }}"}},
        "escalate": TRUE | {"after": ["page"]},
        "each": TRUE | {"after": ["escalate"], "for_each": [1]},
        "log": TRUE | {"after": ["page"], "if": "always"},
        "ticket": TRUE | {"when": f"!({HIGH})"},
        "close": TRUE | {"after": ["escalate", "ticket"]},
    }
    low = start(desk, steps)
    assert work(desk, triage='{"severity": "low"}').keys() == {"triage", "log", "ticket", "close"}
    assert (states(desk, low)["each"], desk.read(runs.show, low).state) == ("skipped", "succeeded")
    high = start(desk, steps)
    ran = work(desk, ["escalate"], triage='{"severity": "high", "owner": "ops"}')
    assert ran.keys() == {"triage", "page", "escalate", "log"}
    desk.write(runs.retry, high, ME)
    assert work(desk).keys() == {"escalate", "each1", "close"}


def test_a_condition_on_the_item_is_judged_for_each(desk):
    each = TRUE | {"for_each": [1, 2, 3], "when": "item > inputs.above"}
    steps = {"each": each, "next": TRUE | {"after": ["each"]}}
    some = start(desk, steps, above="1")
    assert work(desk).keys() == {"each2", "each3", "next"}
    assert desk.read(workflows.progress, some).items[0].counts == {"skipped": 1, "succeeded": 2}
    none = start(desk, steps, above=3)
    assert (work(desk), states(desk, none)) == ({}, {"each": "skipped", "next": "skipped"})


def test_a_condition_that_cannot_be_judged_fails_its_step(desk):
    id = start(desk, {"count": TRUE, "use": TRUE | {"when": "steps.count.output > `3`"}})
    assert list(work(desk, count="many")) == ["count"]
    assert "when: it compares" in desk.read(runs.show, id).error


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("inputs.off", False),
        ("!(inputs.off)", True),
        ("inputs.off == `false` && inputs.n > `9` && inputs.n == '10'", True),
        ("inputs.missing == 'x' || inputs.list[?size > `1`]", True),
        ("contains(['a', 'b'], inputs.list[0].name) && length(inputs.list) == `1`", True),
    ],
)
def test_text_that_spells_a_value_compares_as_one(text, holds):
    inputs = {"off": "false", "n": "10", "list": [{"name": "a", "size": 2}]}
    assert Condition(text, ["inputs"]).holds({"inputs": inputs}) is holds


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("steps.triag.output", "Did you mean 'triage'?"),
        ("length(steps.triag.output[*].a)", "Did you mean 'triage'?"),
        ("steps.triage.outputs.a", "a step has output, state, exit_code"),
        ("steps.triage.output > 3", "`3`"),
        ('steps.triage.output == "high"', "no 'high'"),
        ("steps.triage.output == true", "`true`"),
        ("${{ inputs.branch }}", "no braces"),
        ("inputs.brnch", "Did you mean 'branch'?"),
        ("item.name", "only a step with for_each"),
        ("size(inputs.branch)", "no function 'size'"),
        ("contains(inputs.branch)", "takes 2 arguments"),
        ("[inputs, inputs] | [@, @]", "only fixed values"),
        ("steps.use.state", "form a cycle"),
        ("(" * 490 + "inputs" + ")" * 480, "not JMESPath"),
    ],
    ids=lambda each: each[:30],
)
def test_a_mistake_in_a_condition_is_refused_with_its_line(tmp_path, when, words):
    lines = [
        "inputs: {branch: main}",
        "steps:",
        "  triage: {run: a}",
        "  use:",
        "    run: b",
        f"    when: {json.dumps(when)}",
    ]
    (file := tmp_path / "it.yml").write_text("\n".join(lines))
    with pytest.raises(InvalidInput, match=rf"it\.yml:6: steps\.use\.when: .*{re.escape(words)}"):
        WorkflowFile(file).check()


def test_braces_that_are_not_filled_in_stay_text_with_a_warning():
    steps = {"a": {"ask": "{{ steps.b.output }}"}, "b": {"run": "echo {{ steps.a.output }}", "after": ["a"]}}
    first, second = warnings_of((flow := check(steps)).plan)
    assert "can come before this one is named b" in first
    assert "stays text" in second and "env:" in second
    assert flow.plan.recipe("a", {}, {}).spec().text == "{{ steps.b.output }}"


def test_a_when_that_lets_a_step_get_round_an_approval_is_warned_of():
    def warned(gate, ship):
        steps = {"triage": TRUE, "build": TRUE, "fix": TRUE | {"when": HIGH}}
        steps |= {
            "gate": {"approve": "Sure?"} | gate,
            "ship": TRUE | {"after": ship},
            "tell": TRUE | {"after": ["ship"]},
        }
        return [each.partition(". ")[0] for each in warnings_of(check(steps).plan)]

    around = ["steps.ship.after: ship can run with nobody asked"]
    assert warned({"when": HIGH}, ["gate", "build"]) == warned({"after": ["fix"]}, ["gate", "build"]) == around
    assert warned({"when": HIGH}, ["gate"]) == warned({"after": ["fix"]}, ["gate", "fix"]) == []
    assert warned({"after": ["fix", "build"]}, ["gate", "build"]) == []
