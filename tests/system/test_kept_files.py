"""Files between machines, and workflows at the command line, against a fleet."""

import os
import random
from hashlib import sha256

import pytest
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN
from support.service import with_one_worker

from seams.errors import InvalidInput


@pytest.fixture(scope="module")
def fleet(request, tmp_path_factory):
    with with_one_worker(request, tmp_path_factory, SEAMS_OUTPUT_CAP="30MB") as fleet:
        yield fleet


@pytest.fixture
def seams(fleet, tmp_path):
    return ForkedCommandLine(tmp_path, SEAMS_URL=fleet.url, SEAMS_TOKEN=TOKEN)


def test_an_upload_of_several_pieces_comes_back_with_its_modes_and_links(seams, client):
    (tree := seams.folder / "src" / "tree").mkdir(parents=True)
    (tree / "big").write_bytes(big := random.Random(1).randbytes(17 * 2**20 + 1))
    (tree / "run me é").write_text("one\ntwo\n")
    (tree / "run me é").chmod(0o751)
    os.utime(tree / "big", (1e9, 1e9))
    (tree / "link").symlink_to("big"), (tree / "hollow").mkdir(), (tree / "nothing").touch()
    run = seams.id("run", "-d", "--upload", "src/tree", "--save", "src", "--", "sha256sum <src/tree/link")
    assert client.wait(run, 60).stdout.preview.split()[0] == sha256(big).hexdigest()
    assert len(seams("download", run, "out").stdout.splitlines()) == 5
    copy = seams.folder / "out" / "src" / "tree"
    assert (copy / "big").read_bytes() == big and (copy / "big").stat().st_mtime == 1e9
    assert (copy / "run me é").stat().st_mode & 0o777 == 0o751 and os.readlink(copy / "link") == "big"
    assert (copy / "hollow").is_dir() and (copy / "nothing").read_bytes() == b""

    locator = {each.path: each.locator for each in client.files(run).items}["src/tree/run me é"]
    parts = [{}, {"lines": "2:2"}, {"bytes": "1:3"}, {"grep": "n"}]
    assert [b"".join(client.spill(locator, **part)) for part in parts] == [b"one\ntwo\n", b"two\n", b"ne", b"1:one\n"]


def test_globs_choose_what_is_kept_also_after_a_failure_and_no_link_leads_out(client, tmp_path):
    (tmp_path / "private").write_text("not for keeping")
    make = (
        f"mkdir -p a/b junk; touch top.log a/b/deep.log a/x junk/y.log; ln -s {tmp_path} a/out; mkfifo a/pipe; exit 1"
    )
    run = client.run(make, save=["*.log", "a", "a/out/*", "!junk"]).wait(60)
    assert [each.path for each in client.files(run.id).items] == ["a/b/deep.log", "a/x", "top.log"]
    assert run.reason == "exit" and "'a/out'" in run.error and "'a/pipe'" in run.error
    assert "No file matched" in client.run("true", save=["dist"]).wait(60).error


def test_a_fetch_waits_for_its_source_and_writes_through_no_link(client, tmp_path):
    client.run(f"ln -s {tmp_path} sub; ln -s {tmp_path}/target file", workspace="trapped").wait(60)
    file = client.run("sleep 0.1; echo kept >file", save=["file"])
    nested = client.run("mkdir sub; touch sub/file", save=["sub"])
    assert client.run("cat file", workspace="trapped", fetch=[file.id]).wait(60).stdout.preview == "kept\n"
    assert "a link or a file stands" in client.run("true", workspace="trapped", fetch=[nested.id]).wait(60).error
    assert not list(tmp_path.iterdir())


def test_files_past_the_cap_fail_the_job_and_bad_requests_are_refused(client, fleet, tmp_path):
    run = client.run("truncate -s 31MB big", save=["big"]).wait(60)
    assert (run.state, run.reason, run.exit_code) == ("failed", "error", 0) and "SEAMS_OUTPUT_CAP" in run.error
    refusals = {
        "cannot leave it": {"save": ["../x"]},
        "keeps no files": {"fetch": [client.run("true").id]},
        "Cannot upload": {"upload": [tmp_path / "missing"]},
    }
    for words, options in refusals.items():
        with pytest.raises(InvalidInput, match=words):
            client.run("true", **options)
    link = {"path": "a", "type": "link", "target": "."}
    for files in ([{"path": "../a"}], [{"path": "/a"}], [link | {"target": "../b"}], [link, {"path": "a/b"}]):
        assert fleet.http.post("/uploads", json={"files": files}).status_code == 422

    upload = fleet.post("/uploads", files=[{"path": "a", "bytes": 4}])["id"]
    job, sent = client.run("cat a", fetch=[upload]), [(2, b"cd"), (0, b"ab"), (0, b"ab"), (2, b"cde"), (2, b"cd")]
    answers = [fleet.http.put(f"/uploads/{upload}/{offset}", content=piece).status_code for offset, piece in sent]
    assert answers == [409, 200, 200, 409, 200] and job.wait(60).stdout.preview == "abcd"


def test_a_confined_step_reads_its_results_and_leaves_none_behind(client, fleet):
    if any(each.unavailable for each in client.workers().items[0].providers if each.name == "bash-sandbox"):
        pytest.skip("It needs bubblewrap.")
    last = {"run": 'wc -l <"$SEAMS_RESULTS"', "after": ["each"], "sandbox": "read-only", "workspace": "confined"}
    run = client.workflow({"steps": {"each": {"run": "true", "for_each": [1, 2]}, "last": last}}).wait(60)
    assert client.get(client.steps(run.id).items[1].run_id).stdout.preview == "2\n"
    assert not list((fleet.folder / "worker" / "workspaces" / "confined").iterdir())


FLOW = """
inputs: {code: 0}
schedule: {cron: "@yearly", tz: UTC}
steps:
  each: {run: echo item $ITEM, for_each: [3.10, no]}
  last: {run: exit $INPUT_CODE, after: each}
"""


def test_a_workflow_through_its_life_at_the_command_line(seams, client):
    (seams.folder / "ci.yml").write_text(FLOW)
    plan = seams("workflow", "apply", "ci.yml", "--dry-run").stdout
    assert "exit $INPUT_CODE" in plan and "ci would be created" in plan and not client.workflows().items
    assert "ci is created. It runs next on" in seams("workflow", "apply", "ci.yml").stdout
    assert "workflow: ci" in seams("schedule", "ls").stdout and "01-01" in seams("workflow", "ls").stdout
    assert "Did you mean 'code'?" in seams("workflow", "start", "ci", "--input", "cod=3", code=1).stderr
    told = seams("workflow", "start", "ci", "--input", "code=3", code=3).stderr
    assert "each: succeeded  2 succeeded" in told and "The step last failed" in told
    [run] = client.runs(name="ci").items
    assert "failed (exit)" in seams("show", run.id).stdout.partition("STEP")[2]
    assert [line for line in seams("logs", run.id).stdout.splitlines() if "==" not in line] == ["item 3.10", "item no"]
    seams("workflow", "rm", "ci")
    assert not client.schedules().items


def test_progress_at_a_terminal_says_what_waits_for_a_person(seams, client):
    (seams.folder / "gated.yml").write_text("steps: {gate: {approve: Ship it?}, ship: {run: 'true', after: [gate]}}")
    with seams.at_a_terminal("workflow", "start", "gated.yml") as terminal:
        terminal.expect("waiting (approval)")
        [approval] = client.approvals().items
        terminal.expect(f"seams approve {approval.id}")
        client.approve(approval.id)
        terminal.expect("ship  succeeded")
        assert terminal.process.wait(30) == 0
