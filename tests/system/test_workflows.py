"""Workflows, on two workers with separate homes."""

import json
from collections import Counter

import pytest
from support.fleet import TOKEN
from support.model import ScriptedModel, call
from support.receiver import Receiver
from support.scenarios import LEAN
from support.service import on_both_ledgers, service
from support.waiting import until

from seams import AsyncClient
from seams.errors import Conflict, InvalidInput, NotFound

HOSTILE = "$(touch pwned); `id` '\" {{ item }} é\nsecond line"


@on_both_ledgers
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workflows")
    with ScriptedModel() as model, service(request, folder, model=model, composition=LEAN) as fleet:
        for worker in [fleet.worker(name, "--label", f"on={name}", wait=False) for name in ("one", "two")]:
            fleet.await_worker(worker)
        yield fleet


def states(client, run):
    return {step.name: " ".join(filter(None, [step.state, step.reason])) for step in client.steps(run.id).items}


def runs_of(client, run, step):
    return client.runs(parent_id=run.id, name=step, limit=None).items[::-1]


def printed(client, run, step):
    return [client.output(each.id).decode() for each in runs_of(client, run, step)]


def test_conditions_decide_which_steps_run_and_the_end_is_reported(client):
    steps = {
        "good": {"run": "true"},
        "excused": {"run": "exit 2", "allow_failure": True},
        "bad": {"run": "exit 3", "after": ["good", "excused"]},
        "needless": {"run": "true", "after": ["good"], "if": "failure"},
        "past_a_skip": {"sleep": 0.05, "after": ["needless"]},
        "blocked": {"run": "true", "after": ["bad"]},
        "blocked_too": {"run": "true", "for_each": [1], "after": ["blocked"]},
        "rescue": {"run": "true", "after": ["bad"], "if": "failure"},
        "last": {"run": "true", "after": ["blocked_too"], "if": "always"},
    }
    with Receiver() as receiver:
        run = client.workflow({"steps": steps, "webhook": {"url": receiver.url}}).wait(60)
        assert [(post.body["type"], post.body["data"]["run"]["id"]) for post in receiver.expect("/")] == [
            ("run.failed", run.id)
        ]
    assert (run.kind, run.state, run.reason, run.exit_code) == ("workflow", "failed", "exit", 3)
    assert "The step bad failed" in run.error
    assert states(client, run) == {
        **dict.fromkeys(("good", "past_a_skip", "rescue", "last"), "succeeded"),
        **dict.fromkeys(("excused", "bad"), "failed exit"),
        **dict.fromkeys(("blocked", "blocked_too"), "failed dependency"),
        "needless": "skipped condition",
    }
    assert runs_of(client, run, "bad")[0].started_at >= runs_of(client, run, "excused")[0].finished_at


def test_inputs_and_items_reach_commands_unchanged_and_results_list_each(client):
    steps = {
        "each": {
            "run": 'printf %s "$INPUT_WORD|$ITEM_NAME"; ls; exit $ITEM_CODE',
            "for_each": [{"name": HOSTILE, "code": 0}, {"name": "b", "code": 4}],
            "allow_failure": True,
        },
        "none": {"run": "false", "for_each": []},
        "sum": {"run": 'ls -A; cat "$SEAMS_RESULTS"', "after": ["each", "none"]},
    }
    run = client.workflow({"inputs": {"word": "unused"}, "steps": steps}, {"word": HOSTILE}).wait(60)
    assert run.state == "succeeded"
    results = [json.loads(line) for line in printed(client, run, "sum")[0].splitlines()]
    assert [(each["item"]["name"], each["state"], each["exit_code"], each["output"]) for each in results] == [
        (HOSTILE, "succeeded", 0, f"{HOSTILE}|{HOSTILE}"),
        ("b", "failed", 4, f"{HOSTILE}|b"),
    ]


def test_items_come_from_a_long_output_or_an_agents_and_bad_ones_fail_their_step(client, fleet):
    fleet.model.script("<list them>", '{"names": ["x", "y"]}')
    steps = {
        "long": {"run": "for n in 1 2 3; do printf '%020000d\\n' $n; done"},
        "asked": {"ask": "<list them>", "output_schema": {"type": "object"}},
        "broken": {"run": """echo '{"a": 1'"""},
        **{
            f"of_{name}": {"run": "echo ${ITEM: -1}", "for_each": {"from": name}}
            for name in ("long", "asked", "broken")
        },
    }
    run = client.workflow({"steps": steps}).wait(60)
    assert printed(client, run, "of_long") + printed(client, run, "of_asked") == ["1\n", "2\n", "3\n", "x\n", "y\n"]
    assert run.reason == "error" and "The output of broken gives no usable items: line 1" in run.error
    assert run.usage.tokens == 15


def test_a_gate_holds_no_worker_and_opens_only_when_approved(client):
    steps = {name: {"approve": f"{name} {{{{ inputs.what }}}}?"} for name in ("yes", "no")}
    steps |= {"late": {"approve": "Quick?", "timeout": 0.1, "allow_failure": True}}
    steps |= {f"after_{name}": {"run": "true", "after": [name]} for name in steps}
    run = client.workflow({"inputs": {"what": "ship"}, "steps": steps})
    until(lambda: states(client, run)["after_late"] == "failed dependency")
    asked = {each.prompt: each.id for each in client.approvals(run_id=run.id).items}
    assert asked.keys() == {"yes ship?", "no ship?"} and "yes is waiting (approval)" in run.why().summary
    client.approve(asked["yes ship?"]), client.deny(asked["no ship?"], "not today")
    assert run.wait(60).reason == "denied" and "not today" in run.run.error
    assert states(client, run) == {
        "yes": "succeeded",
        "no": "failed denied",
        "late": "failed timeout",
        "after_yes": "succeeded",
        "after_no": "failed dependency",
        "after_late": "failed dependency",
    }


def test_a_retry_runs_only_what_did_not_succeed_and_still_has_the_rest(client, tmp_path):
    steps = {
        "make": {"run": f"echo make >>{tmp_path}/marks; echo made | tee file", "save": ["file"]},
        "each": {
            "run": f"echo $ITEM >>{tmp_path}/marks; test $ITEM != b -o -e {tmp_path}/mended",
            "for_each": ["a", "b", "c"],
            "after": ["make"],
        },
        "use": {"run": 'cat file; wc -l <"$SEAMS_RESULTS"', "after": ["each"], "fetch": ["make"]},
    }
    first = client.workflow({"steps": steps})
    assert "1 of its 3 items" in first.wait(60).error
    with pytest.raises(Conflict, match=f"Retry its workflow, {first.id}"):
        client.retry(runs_of(client, first, "use")[0].id)
    assert (second := first.retry()).wait(60).state == "failed"
    (tmp_path / "mended").touch()
    assert ((third := second.retry().wait(60)).state, third.retry_of) == ("succeeded", second.id)
    assert Counter((tmp_path / "marks").read_text().split()) == {"make": 1, "a": 1, "b": 3, "c": 1}
    assert printed(client, third, "use")[0].split() == ["made", "3"] and printed(client, third, "make") == ["made\n"]


def test_a_cancel_or_a_timeout_ends_every_step_and_frees_the_limit(client):
    client.set_limit("cancelled", concurrency=2)
    steps = {
        "many": {"run": "sleep 100", "for_each": list(range(1100)), "limits": ["cancelled"]},
        "gate": {"approve": "Go?"},
        "later": {"run": "true", "after": ["many"], "if": "always"},
    }
    run, slow = client.workflow({"steps": steps}), client.workflow({"steps": {"nap": {"sleep": "1h"}}, "timeout": 0.1})
    until(lambda: client.steps(run.id).items[0].counts == {"running": 2, "waiting": 1098})
    assert run.cancel().state == "cancelled"
    until(lambda: [step.counts for step in client.steps(run.id).items] == [{"cancelled": n} for n in (1100, 1, 1)])
    assert not client.approvals(run_id=run.id).items
    assert client.run("true", limits=["cancelled"]).wait(60).state == "succeeded"
    assert slow.wait(60).reason == "timeout" and states(client, slow) == {"nap": "cancelled"}


def test_a_fan_out_keeps_within_its_limit(client, tmp_path):
    client.set_limit("pairs", concurrency=2)
    step = {"run": f"echo 1 >>{tmp_path}/marks; sleep 0.02; echo -1 >>{tmp_path}/marks", "limits": ["pairs"]}
    assert client.workflow({"steps": {"each": step | {"for_each": list(range(12))}}}).wait(60).state == "succeeded"
    marks = [int(mark) for mark in (tmp_path / "marks").read_text().split()]
    assert len(marks) == 24 and max(sum(marks[:end]) for end in range(24)) <= 2


def test_files_pass_between_jobs_and_turns_on_different_workers(client, fleet, tmp_path):
    fleet.model.script("<edit>", call("bash", command="./tool >said; echo more >>tool"), "Done.")
    make = "printf '#!/bin/sh\\necho hello\\n' >tool; chmod 750 tool"
    steps = {
        "make": {"run": make, "save": ["**"], "labels": {"on": "one"}},
        "edit": {"ask": "<edit>", "fetch": ["make"], "save": ["**"], "labels": {"on": "two"}},
        "each": {"run": "echo $ITEM >$ITEM.part", "for_each": ["a", "b"], "save": ["*.part"]},
        "use": {"run": "cat said *.part; tail -n 1 tool", "fetch": ["make", "edit", "each"], "labels": {"on": "one"}},
    }
    run = client.workflow({"steps": steps}).wait(60)
    assert printed(client, run, "use") == ["hello\na\nb\nmore\n"]
    written = [str(path.relative_to(tmp_path)) for path in client.download(run.id, tmp_path)]
    assert written == ["make/tool", "edit/said", "edit/tool", "each/1/a.part", "each/2/b.part"]


def test_applying_is_safe_to_repeat_and_a_started_workflow_keeps_its_definition(client):
    steps = {"gate": {"approve": "Go?"}, "say": {"run": "echo old $INPUT_N", "after": ["gate"], "env": {"KEY": "s3cr"}}}
    flow = {"name": "kept", "inputs": {"n": 1}, "steps": steps, "schedule": {"cron": "@yearly"}}
    assert client.apply_workflow(flow, dry_run=True).change == "created"
    assert "kept" not in [each.name for each in (*client.workflows().items, *client.schedules().items)]
    kept = client.apply_workflow(flow)
    client.pause("kept")
    again = client.apply_workflow(flow)
    assert (again.change, again.schedule_id, client.get_schedule("kept").state) == (
        "unchanged",
        kept.schedule_id,
        "paused",
    )
    assert "s3cr" not in kept.model_dump_json()

    old = client.trigger("kept")
    assert client.apply_workflow(flow | {"steps": {"say": {"run": "echo new $INPUT_N"}}}).change == "updated"
    new = client.workflow("kept", {"n": 2})
    client.approve(old.id)
    assert [printed(client, run.wait(60), "say") for run in (old, new)] == [["old 1\n"], ["new 2\n"]]
    client.delete_workflow("kept")
    for gone in (client.get_workflow, client.get_schedule):
        with pytest.raises(NotFound):
            gone("kept")


def test_a_schedule_starts_a_kept_workflow_with_its_inputs(client):
    client.apply_workflow({"name": "timed", "inputs": {"n": None}, "steps": {"say": {"run": "echo $INPUT_N"}}})
    with pytest.raises(InvalidInput, match=r"inputs\.n: it has no default"):
        client.schedule(in_=0.05, workflow="timed")
    schedule = client.schedule(in_=0.05, workflow="timed", inputs={"n": 7})
    [run] = until(lambda: client.runs(schedule_id=schedule.id).items)
    assert (run.name, run.due_at, printed(client, client.wait(run.id), "say")) == ("timed", schedule.next[0], ["7\n"])


def test_what_only_the_service_can_refuse_is_refused_with_its_line_and_starts_nothing(client, tmp_path):
    (file := tmp_path / "refused.yml").write_text("steps:\n  a: {run: 'true'}\n  b:\n    run: ls\n    limits: [nope]\n")
    for attempt in (client.workflow, client.apply_workflow):
        with pytest.raises(InvalidInput, match=r"refused\.yml:5: steps\.b\.limits: There is no limit 'nope'"):
            attempt(file)
    assert not client.runs(name="refused").items and "refused" not in [each.name for each in client.workflows().items]


@pytest.mark.anyio
async def test_the_asynchronous_client_starts_one_once_under_a_key(fleet, tmp_path):
    (tmp_path / "given").write_text("sent")
    flow = {"steps": {"copy": {"run": "cp given kept", "save": ["kept"]}}}
    async with AsyncClient(fleet.url, TOKEN) as client:
        first, second = [await client.workflow(flow, upload=tmp_path / "given", key="once") for _ in range(2)]
        assert first.id == second.id and (await first.wait(60)).state == "succeeded"
        assert [path.read_text() for path in await client.download(first.id, tmp_path)] == ["sent"]
