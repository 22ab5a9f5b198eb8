"""The workflows in examples/, as they are, on two workers with separate homes."""

import json
import re
import shutil
import threading
from pathlib import Path

import pytest
from seams.cli.approvals import describe
from support.fleet import Fleet
from support.model import Reply, ScriptedModel, call
from support.repositories import AUTHOR, GitServer, repository, shell
from support.scenarios import BRIEF, LEAN
from support.servers import Redis
from support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = LEAN + "- {id: model, config: {prices: {input: 1000, output: 2000}}}"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    """Only `pusher` has the token, and only `thinker` has a model."""
    folder, ledger = tmp_path_factory.mktemp("examples"), postgres.new_database()
    with Redis() as redis, ScriptedModel() as model, Fleet(folder, ledger, redis.url, model, ROWS) as fleet:
        fleet.broker = redis
        fleet.scheduler(**BRIEF)
        fleet.pusher = fleet.worker("pusher", wait=False, SEAMS_MODEL="", SEAMS_SECRET_PUSH_TOKEN="git-s3cr")
        thinker = fleet.worker("thinker", "--turn-slots", 2, wait=False, SEAMS_SECRET_READ_TOKEN="git-s3cr")
        fleet.api(), fleet.await_worker(fleet.pusher), fleet.await_worker(thinker)
        yield fleet
        assert "Traceback" not in fleet.logs(), fleet.logs()


def test_the_nightly_maintenance_pushes_only_once_a_person_has_approved(fleet, client, tmp_path):
    origin = repository(tmp_path, "echo lib==1 >pins")
    hook = f"mkdir .git/hooks; echo 'touch {tmp_path}/ran' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push"
    edits = [call("bash", command=f"echo lib=={version} >pins") for version in ("broken", 2)]
    unseen = call("bash", command=f"git {AUTHOR} commit -qam Unseen; {hook}")
    fleet.model.script("Update the dependencies", edits[0], unseen, "Done.", edits[1], "Mended.")

    [tonight, *_] = client.apply_workflow(EXAMPLES / "nightly.yml").next
    client.pause("nightly")
    assert f"{tonight:%H:%M%z}" in ("02:00+0100", "02:00+0200", "03:00+0200")
    with GitServer(tmp_path, "x-access-token", "git-s3cr") as server:
        run = client.workflow("nightly", {"repo": server.url(origin), "test": "grep -qx lib==2 pins"})
        [approval] = until(lambda: client.approvals(run_id=run.id).items, timeout=60)
        [shown] = approval.show
        assert "changes to main?" in approval.prompt and shown.output == "Mended."
        assert "    | -lib==1\n    | +lib==2\n" in describe(approval)
        assert shell("git show main:pins", origin) == "lib==1"
        client.approve(approval.id)
        assert run.wait(60).state == "succeeded", run.run.error
    assert shell("git show main:pins", origin) == "lib==2" and not (tmp_path / "ran").exists()
    assert shell("git log --format=%s main", origin) == "Update the dependencies\nFirst"
    steps = {step.name: step.run_id for step in client.steps(run.id).items}
    assert [client.get(steps[name]).worker for name in ("update", "push")] == ["thinker", "pusher"]


def test_an_alert_starts_an_agent_and_its_repeats_meet_the_same_one(fleet, client):
    fleet.model.script("This alert is", "The disk is full.", "It is over.")
    client.apply_workflow(EXAMPLES / "alert.yml")
    headers = {"Authorization": f"Bearer {fleet.post('/tokens', name='alerts', scopes=['start:alert'])['token']}"}

    def alert(group, status):
        alerts = [{"labels": {"instance": "db-1"}, "annotations": {"summary": "$(reboot) {{ inputs.status }}"}}]
        body = {"version": "4", "groupKey": f'{{}}:{{alertname="{group}"}}', "status": status, "alerts": alerts}
        run = fleet.call("POST", "/workflows/alert/runs", json=body, headers=headers)
        return client.runs(parent_id=fleet.finish(run)["id"]).items[0]

    first, other, repeat = alert("Disk", "firing"), alert("Load", "firing"), alert("Disk", "resolved")
    assert (first.answer, other.answer, repeat.answer) == ("The disk is full.", "The disk is full.", "It is over.")
    assert first.session_id == repeat.session_id != other.session_id
    assert '"$(reboot) {{ inputs.status }}"' in fleet.model.requests("This alert is")[0].first
    assert fleet.http.post("/jobs", json={"command": "true"}, headers=headers).status_code == 403


def test_the_audit_loses_a_worker_and_redis_and_its_summary_sees_every_item_once(fleet, client, tmp_path):
    repositories = [f"https://git.example/{number}.git" for number in range(16)]
    shutil.copy(EXAMPLES / "audit.yml", tmp_path)
    (tmp_path / "repositories.txt").write_text("\n".join(repositories))
    going_on = threading.Event()

    def audit(request):
        name = re.search(r"Clone (\S+),", request.first)[1]
        if request.step == 0:
            return call("bash", command=f"echo {name} >cloned")
        verdict = {"risk": "unheard of" if name == repositories[9] else "low", "findings": [name]}
        return Reply(json.dumps(verdict), hang=going_on)

    fleet.model.respond("Clone https", audit)
    fleet.model.script("Write summary.md", call("bash", command='cp "$SEAMS_RESULTS" summary.md'), "Written.")
    fleet.pusher.stop()
    doomed = fleet.worker("doomed", "--turn-slots", 4, **BRIEF)
    client.set_limit("audit", concurrency=4, spend=0.3)
    run = client.workflow(tmp_path / "audit.yml")

    until(lambda: sum(request.hanging.is_set() for request in fleet.model.requests("Clone https")) >= 4, timeout=60)
    running = client.runs(parent_id=run.id, state="running").items
    assert len(running) <= 4 and (orphans := [each.id for each in running if each.worker == "doomed"])
    doomed.kill(), fleet.broker.restart(), going_on.set()

    until(lambda: client.steps(run.id).items[0].reason == "budget", timeout=60)
    assert client.set_limit("audit", concurrency=4, spend=5).spent <= 0.3 + 4 * 0.02
    assert run.wait(90).state == "succeeded", run.run.error
    client.download(run.id, tmp_path)
    seen = [json.loads(line) for line in (tmp_path / "summary" / "summary.md").read_text().splitlines()]
    assert [each["item"] for each in seen] == repositories
    assert (failed := seen.pop(9))["state"] == "failed" and failed["reason"] == "output"
    assert all((each["state"], each["output"]["findings"]) == ("succeeded", [each["item"]]) for each in seen)
    assert {client.get(id).worker for id in orphans} == {"thinker"}
    assert [(each.running, each.waiting) for each in client.limits().items] == [(0, 0)]
