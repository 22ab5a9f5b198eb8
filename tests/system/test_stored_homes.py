"""Homes as releases have stored them open whole, and their unfinished work goes on."""

import pytest
from support.command_line import ForkedCommandLine
from support.model import ScriptedModel
from support.release import unpack

from seams import Client


@pytest.mark.parametrize("name", ["home-0001.tar.xz"])
def test_a_stored_home_opens_and_its_parked_work_is_finished(name, tmp_path):
    unpack(name, tmp_path)
    with (
        ScriptedModel() as model,
        ForkedCommandLine(tmp_path, SEAMS_MODEL="scripted", SEAMS_MODEL_URL=model.url) as seams,
    ):
        model.respond("pelican", lambda request: f"Wrote {request.tool_results[-1].strip()}.")
        seams.up()
        with Client(seams.service()["url"], (seams.home / "token").read_text().strip()) as client:
            runs = {run.name: run for run in client.runs(limit=None).items}

            spill = b"".join(client.spill(runs["spilled"].stdout.locator))
            assert spill.split() == [b"%d" % n for n in range(1, 6001)]
            assert runs["answered"].answer == "I will."
            assert {hit.session_id for hit in client.search("pelican").items} == {runs["answered"].session_id}

            spooled = client.wait(runs["spooled"].id)
            assert (spooled.exit_code, spooled.stdout.preview, spooled.attempt) == (3, "before\nafter\n", 1)

            for approval in client.approvals().items:
                client.approve(approval.id)
            assert client.wait(runs["parked"].id).answer == "Wrote pelican."
            assert (seams.home / "workspaces/kept/word.txt").read_text() == "pelican\n"
            assert client.wait(runs["release"].id).state == "succeeded"
            assert client.get(runs["publish"].id).stdout.preview == "built\n"

            assert client.trigger("daily").wait().stdout.preview == "daily\n"
            assert client.get_workflow("release").name == "release"
