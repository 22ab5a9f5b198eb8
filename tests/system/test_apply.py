"""`seams apply`, on a folder as a team keeps it."""

import pytest
from support.command_line import ForkedCommandLine

FILES = {
    "build.yml": "schedule: {every: 1d}\nsteps: {make: {run: 'true', limits: [builds]}}\n",
    "fleet.yaml": (
        "\ufefflimits:\r\n  builds: {concurrency: 2}\r\n  by-hand: {rate: 5/m}\r\nschedules:\r\n"
        "  nightly: {cron: '0 2 * * *', workflow: build}\r\n  soon: {in: 2h, run: 'true', env: {N: 1.10}, tags: a}\r\n"
    ),
    "code/release.py": "from seams import workflow as wf\n\n@wf\ndef release(flow, n: int = 1):\n    return n + 1\n",
    "code/script.py": "raise SystemExit('a workflow is not here, so this must not run')\n",
    "_data.yml": "[1, 2]\n",
}


@pytest.fixture(scope="module")
def seams(tmp_path_factory):
    with ForkedCommandLine(tmp_path_factory.mktemp("apply")) as seams:
        seams.up()
        yield seams


def write(seams, folder, files):
    for name, text in files.items():
        (path := seams.folder / folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, newline="")


def applied(seams, *arguments):
    return {each["name"]: each["change"] for each in seams.json("apply", *arguments)["changes"]}


def names(seams):
    return {each["name"] for kind in ("workflow", "schedule", "limit") for each in seams.json(kind, "ls")["items"]}


def test_the_service_follows_the_folder_and_pruning_spares_what_the_set_did_not_make(seams):
    write(seams, "ops", FILES)
    seams("limit", "set", "by-hand", "--concurrency", "1")
    first = dict.fromkeys(["builds", "build", "release", "nightly", "soon"], "created") | {"by-hand": "updated"}
    assert (applied(seams, "ops", "--dry-run"), names(seams)) == (first, {"by-hand"})
    assert applied(seams, "ops") == first
    soon = seams.json("schedule", "show", "soon")
    assert set(applied(seams, "ops").values()) == {"unchanged"}
    assert seams.json("schedule", "show", "soon") == soon
    assert seams.json("wait", seams.id("workflow", "start", "-d", "release"))["output"] == 2

    write(seams, "other", {"it.yml": "limits: {builds: {concurrency: 9}}"})
    assert "was made by the set ops" in seams("apply", "other", code=1).stderr
    seams("schedule", "rm", "soon"), seams("schedule", "add", "--name", "soon", "--in", "1h", "--", "true")
    write(seams, "ops", {"fleet.yaml": "limits: {builds: {concurrency: 3}}"})
    (seams.folder / "ops/code/release.py").unlink()
    second = {"builds": "updated", "build": "unchanged", "release": "left", "nightly": "left"}
    assert applied(seams, "ops") == second
    assert applied(seams, "ops", "--set", "ops", "--prune")["nightly"] == "removed"
    assert names(seams) == {"builds", "build", "by-hand", "soon"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("steps:\n  a:\n    run: x\n    limits: [absent]", "b.yml:4: steps.a.limits: There is no limit 'absent'"),
        ("schedules:\n  a: {cron: '0 2 * * *', workflow: absent}", "b.yml:2: No workflow named 'absent'"),
        ("schedules:\n  a:\n    run: x\n    evry: 1h", "b.yml:4: evry: unknown field"),
        ("limits: {fine: {concurrency: 2}}", "has a limit named fine too"),
        ("step: {a: {run: x}}", "b.yml:1: this has neither `steps`"),
    ],
    ids=["limit", "workflow", "field", "twice", "key"],
)
def test_a_mistake_is_named_with_its_line_and_nothing_changes(seams, text, words):
    write(seams, "bad", {"a.yml": "limits: {fine: {concurrency: 1}}", "b.yml": text})
    assert words in seams("apply", "bad", code=1).stderr
    assert "fine" not in seams("limit", "ls").stdout
