"""Named workspaces on workers with their own disks: listing, removing, and going on after a volume is lost."""

import pytest
from support.model import ScriptedModel, call
from support.scenarios import BRIEF, LEAN
from support.service import service
from support.waiting import until

from seams.errors import Conflict, NotFound


@pytest.fixture(scope="module", params=["postgres"])
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspaces")
    with ScriptedModel() as model, service(request, folder, model=model, composition=LEAN, **BRIEF) as fleet:
        fleet.worker("stays", "--label", "disk=sound")
        yield fleet


def test_a_removed_workspace_loses_its_files_and_starts_empty(fleet, client):
    sound = {"labels": {"disk": "sound"}}
    client.run("touch old", workspace="builds", **sound).wait(30)
    [first] = client.workspaces().items
    assert (first.name, first.workers) == ("builds", ["stays"])
    busy = client.run("touch busy; sleep 60", workspace="builds", **sound)
    until(lambda: (fleet.folder / "stays/workspaces/builds/busy").exists())
    assert client.workspaces().items[0].last_used_at > first.last_used_at
    with pytest.raises(Conflict, match=f"seams cancel {busy.id}"):
        client.delete_workspace("builds")
    with pytest.raises(Conflict, match="not lost: stays has it"):
        client.release_workspace("builds")
    busy.cancel(), busy.wait(30)

    client.delete_workspace("builds")
    assert client.run("ls", workspace="builds", **sound).wait(30).stdout.preview == ""
    until(lambda: not list((fleet.folder / "stays/workspaces").glob("*/old")))
    with pytest.raises(NotFound, match="seams workspace ls"):
        client.delete_workspace("nothing")


def test_runs_on_a_lost_volume_say_so_keep_their_timeout_and_go_on_once_released(fleet, client):
    lost = fleet.worker("lost", "--label", "disk=failing")
    client.run("touch old", workspace="data", labels={"disk": "failing"}).wait(30)
    fleet.model.script("Work on", call("bash", command="sleep 60"))
    started = client.ask("Work on", workspace="data", timeout=3)
    until(lambda: started.refresh().started_at)
    lost.stop()
    fanned = {"ask": "Hello", "for_each": [1], "workspace": "data", "timeout": 0.5}
    assert client.workflow({"steps": {"each": fanned}}).wait(30).state == "failed"
    assert started.wait(30).reason == "timeout"
    job, turn = client.run("ls", workspace="data"), client.ask("Hello", workspace="data", timeout=0.5)
    assert turn.wait(30).reason == "timeout" and "which has no live worker" in turn.run.error
    assert "`seams workspace release data`" in job.why().summary
    assert [each.workers for each in client.workspaces().items if each.name == "data"] == [[]]

    client.release_workspace("data")
    assert (job.wait(30).worker, job.run.stdout.preview) == ("stays", "")
    fleet.await_worker(lost.start())
    until(lambda: list((lost.home / "workspaces").glob(".released-data-*/old")))
    lost.stop()


def test_a_diff_of_a_run_in_the_users_folder_says_whose_that_is(fleet, tmp_path):
    job = fleet.job("true", cwd=str(tmp_path))
    assert f"since that is yours: {tmp_path}" in fleet.http.get(f"/runs/{job['id']}/diff").json()["detail"]
