"""Workflow files and their lists of items, as people write and save them."""

import json
from pathlib import Path

import jsonschema
import pytest

from seams.client.item_files import read_items
from seams.client.workflow_file import WorkflowFile
from seams.errors import InvalidInput
from seams.records.workflows import file_schema
from seams.runtime import yamlfile

ROOT = Path(__file__).parents[2]
FIRST = "steps:\n  a: {run: 'true'}\n"


def load(tmp_path, text, **inputs):
    (file := tmp_path / "flow.yml").write_bytes(text.encode())
    (draft := WorkflowFile(file)).give(inputs)
    return draft.check(keeping=not inputs)


def test_the_published_schema_is_current_and_tells_good_files_from_bad():
    published = json.loads((ROOT / "docs" / "workflow.schema.json").read_text())
    assert published == file_schema(), "Run: bin/seams workflow schema > docs/workflow.schema.json"
    validator = jsonschema.Draft202012Validator(published)
    for name in ("alert", "audit", "nightly"):
        validator.validate(yamlfile.read(ROOT / "examples" / f"{name}.yml").plain())
    validator.validate({"steps": {"a": {"run": "true", "after": "b", "webhook": {"url": "x", "on": "failed"}}}})
    for step in ({}, {"run": "x", "ask": "y"}, {"run": "x", "aftr": []}, {"run": "x", "if": "maybe"}):
        assert not validator.is_valid({"steps": {"a": step}})


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "a workflow is a mapping"),
        ("steps:\n  a:\n    run: x\n    after: b\n  b: {run: x, after: a}", 4, "cycle: a after b after a"),
        (FIRST + "  b:\n    run: x\n    after: [aa]", 5, "no step 'aa'. Did you mean 'a'"),
        (FIRST + "  b:\n    run: x\n    aftr: [a]", 5, "aftr: unknown field"),
        (FIRST + "  a: {run: again}", 3, "'a' is repeated from line 2"),
        (FIRST + "  b: {run: x, ask: y}", 3, "exactly one of run, ask"),
        (FIRST + "  b:\n    sleep: 1m\n    retries: 2", 5, "a step of sleep has no such option"),
        (FIRST + "  b:\n    run: x\n    fetch: a", 5, "'a' keeps no files"),
        (FIRST + "  b:\n    run: x\n    if: failure", 5, "judged over `after`"),
        (FIRST + "  b:\n    run: x\n    timeout: soon", 5, "duration"),
        (FIRST + "  b:\n    run: x\n    for_each: gone.txt", 5, "cannot read"),
        (FIRST + "  b:\n    run: x\n    for_each:", 5, "for_each is empty"),
        (FIRST + "  b:\n    for_each: [{x: 1}, {y: 2}]\n    ask: Do {{ item.x }}", 5, "has no 'x'.*item 2"),
        (FIRST + "  b:\n    for_each: [1]\n    run: echo {{ item }}", 5, "nothing is spliced into a command"),
        (FIRST + "  b:\n    ask: Do\n    check: test {{ inputs.x }}", 5, "nothing is spliced into a command"),
        (FIRST + "  b:\n    ask: Do {{ inputs.brnch }}\ninputs: {branch: x}", 4, "Did you mean 'branch'"),
        (FIRST + "  b:\n    ask: {{ item }}", 4, "Put quotes around"),
        (FIRST + "\tb: {run: x}", 3, "not tabs"),
        (FIRST + "on: push", 3, "on: unknown field"),
        (FIRST + "schedule:\n  tz: UTC\n  cron: 0 0 30 2 *", 5, "never fire"),
        (FIRST + "schedule:\n  cron: '@daily'\n  tz: Berlin", 5, "not a time zone"),
        (FIRST + "schedule: {every: 1h}\ninputs:\n  who:", 5, "it has no default"),
        (FIRST + "inputs:\n  a-b: 1\n  a_b: 2", 5, "INPUT_A_B"),
    ],
)
def test_a_fault_is_refused_with_its_file_and_line(tmp_path, text, line, words):
    with pytest.raises(InvalidInput, match=rf"flow\.yml:{line}: .*{words}"):
        load(tmp_path, text)


def test_an_unknown_input_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match=r"flow\.yml:3: .*no input 'brnch'. Did you mean 'branch'"):
        load(tmp_path, FIRST + "inputs: {branch: main}", brnch="x")


def test_words_and_numbers_reach_a_command_as_they_were_typed(tmp_path):
    text = """\ufeffinputs: {python: 3.10, country: no, zip: 01234, time: 12:30, day: 2027-01-01}
steps:
  on:
    run: true
    for_each: [3.10, no, 1e3, 7]
    env: {DEBUG: on, LEVEL: 1.50}
    webhook: {url: "http://127.0.0.1/", on: failed}
"""
    flow = load(tmp_path, text.replace("\n", "\r\n"))
    specs = [flow.plan.recipe("on", flow.inputs).spec(item) for item in flow.plan.steps["on"].for_each]
    assert [spec.env.pop("ITEM") for spec in specs] == ["3.10", "no", "1e3", "7"]
    assert list(specs[0].env.values()) == ["3.10", "no", "01234", "12:30", "2027-01-01", "on", "1.50"]
    assert (specs[0].command, specs[0].webhook.on) == ("true", ["failed"])


ROWS = [{"name": "café", "id": "007"}, {"name": "a, b", "id": ""}]


@pytest.mark.parametrize(
    ("name", "text", "items"),
    [
        ("a.txt", "\ufeffone \r\n\r\n  two words\rthree", ["one", "two words", "three"]),
        ("a.txt", "[draft] one\n[draft] two", ["[draft] one", "[draft] two"]),
        ("a.csv", '\ufeffname, id\r\ncafé, 007\r\n,\r\n"a, b"\r\n', ROWS),
        ("a.CSV", "\nname;id;\ncafé;007;\nname;id;\na, b;;", ROWS),
        ("a.csv", "sep=;\nname;id\ncafé;007\na, b;", ROWS),
        ("a.csv", 'Our places\nname,id\ncafé,007\n"a, b",', ROWS),
        ("a.csv", '\ufeff"Places, by name",\r\nAs of March,\r\n,\r\nname, id\r\ncafé,007\r\n"a, b",', ROWS),
        ("a.csv", "places\n\nname;id\ncafé;007\na, b;", ROWS),
        ("a.csv", "sep=;\nPlaces;\nname;id\ncafé;007\na, b;", ROWS),
        ("a.csv", 'Places,\r\nExported,2030-01-31\r\n,\r\nname,id\r\ncafé,007\r\n"a, b",', ROWS),
        ("a.csv", "Places;\nBy:;Ada\n;\nname;id\ncafé;007\na, b;", ROWS),
        ("a.csv", "Places, by name,,\n,,\nA,B,C\n1,2,3", [{"A": "1", "B": "2", "C": "3"}]),
        ("a.csv", "Places\nA,B\n\nw,x\ny,z", [{"A": "w", "B": "x"}, {"A": "y", "B": "z"}]),
        ("a.csv", "Places\nA,B\nw,x\n\ny,z\nu,v", [{"A": "w", "B": "x"}, {"A": "y", "B": "z"}, {"A": "u", "B": "v"}]),
        ("a.tsv", "Places\t\nname\tid\ncafé\t007\na, b\t", ROWS),
        ("a.tsv", "name\tid\ncafé\t007\na, b\t", ROWS),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)), ROWS),
        ("a.jsonl", json.dumps(ROWS, indent=2), ROWS),
        ("a.json", json.dumps({"total": 2, "rows": ROWS}, indent=2), ROWS),
    ],
)
def test_a_list_gives_the_same_items_however_it_was_saved(tmp_path, name, text, items):
    (tmp_path / name).write_bytes(text.encode())
    assert read_items(tmp_path / name) == items


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.csv", b"Full name\nSmith, Jo\nDoe, Al", r"a\.csv:2: .*more columns than line 1"),
        ("a.csv", b"tags\na,b\nc,d", r"a\.csv:2: .*an empty row below a title"),
        ("a.csv", b"Points\n1,2\n3,4", r"a\.csv:2: .*more columns than line 1"),
        ("a.csv", b"Our repositories\nname,id\na,1\nb,2,3", r"a\.csv:4: .*more columns than line 2"),
        ("a.csv", b"Name,Id\n\na,1,x\nb,2,y", r"a\.csv:3: .*more columns than line 1"),
        ("a.txt", b"\r\n", "has no items"),
        ("a.csv", b"billing", "first row only names the columns"),
        ("a.csv", b"name,Name\na,b", r"a\.csv:1: two columns"),
        ("a.csv", b'name,id\n"a,1\nb,2', "Check its quotes"),
        ("a.jsonl", b'{"a": 1}\n\n{"a": }', r"a\.jsonl:3: this is not JSON"),
        ("a.json", b"[" * 100_000, "not usable JSON"),
        ("a.txt", "café".encode("cp1252"), "Save it as UTF-8"),
        ("a.txt", "one\ntwo".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.txt", b"x" * (4 * 2**20 + 1), "larger than 4 MiB"),
        ("a.txt", b"x\n" * 10_001, "10,001 items, and the limit is 10,000"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_list_that_cannot_be_read_for_sure_is_refused(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=rf"flow\.yml:2: .*{words}"):
        load(tmp_path, f"steps:\n  each: {{run: 'true', for_each: {name}}}")
