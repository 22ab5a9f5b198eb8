"""Workflows that run, but probably not as meant; and output that is not the list that it should be."""

import json
from pathlib import Path

import pytest

from seams.client.workflow_file import WorkflowFile
from seams.domain import items
from seams.domain.canonical_options import canonical
from seams.domain.plans import checked
from seams.domain.workflow_warnings import warnings_of
from seams.errors import InvalidInput
from seams.records.workflows import WorkflowSpec

TRUE = {"run": "true"}


def warned(steps, **more):
    return warnings_of(checked(WorkflowSpec.parse({"steps": steps, "inputs": {"branch": "main"}} | more), {}).plan)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"run": "cd app\nmake\nmake test"}, "steps.it.run: it goes on when one of its lines fails"),
        ({"run": "set -x\nmake\nmake test"}, "defaults: {strict: true}"),
        ({"run": "cat <<END >a\nit's\nEND\nmake # don't\n"}, "goes on"),
        ({"run": "# set -e\nmake\nmake test"}, "goes on"),
        ({"run": "ssh web 'set -e; restart'\nmake test"}, "goes on"),
        ({"run": "echo y | deploy\nmake test"}, "goes on"),
        ({"run": "make | tee log"}, "before `| tee`"),
        ({"run": "#!/usr/bin/env python3\nprint(1)"}, "a shell runs it"),
        ({"ask": "Fix", "check": "make\nmake test"}, "steps.it.check: it goes on"),
        (
            {"ask": "Fix {{ inptus.branch }}"},
            "{{ inptus.branch }} is not filled in, and stays as it is. Did you mean {{ inputs.branch }}?",
        ),
        ({"approve": "Ship {{ steps.a.output }}?"}, "steps.it.approve: {{ steps.a.output }}"),
        ({"run": "echo {{ Inputs.branch }}"}, "A command reads variables"),
        ({"run": "echo ${{ secrets.KEY }}"}, "A command reads variables"),
        (TRUE | {"env": {"B": "${{ inputs.branch }}"}}, "the $ before"),
        (TRUE | {"env": {"PATH": "$PATH:/opt/bin"}}, "$PATH is not expanded"),
        (TRUE | {"save": ["out/{{ inputs.branch }}"]}, "steps.it.save: {{ inputs.branch }} stays"),
        ({"run": 'git checkout "$INPUT_BRNCH"'}, "Did you mean $INPUT_BRANCH?"),
        ({"run": "echo ${ITEM}"}, "only a step with for_each"),
        ({"run": 'cat "$SEAMS_RESULTS"'}, "names no fan-out"),
    ],
)
def test_a_step_that_will_not_do_what_it_seems_to_is_named(step, words):
    [warning] = warned({"it": step})
    assert words in warning


@pytest.mark.parametrize(
    "step",
    [
        {"run": "set -euo pipefail\nmake | tee log\nmake test"},
        {"run": "set -o errexit\nmake\nmake test"},
        {"run": "make\nmake test", "strict": False},
        {"run": "set -x\nexport CI=1\necho 'Building'\nmake"},
        {"run": "cd app || exit 1\nrm cache || true\nmake"},
        {"run": "trap 'exit 1' ERR\nmake\nmake test"},
        {"run": "# build\nmake &&\n  make \\\n test\n\n"},
        {"run": "python3 -c '\nimport os\nprint(os.name)\n'"},
        {"run": "python3 - <<'END'\nimport os\nprint(os.name)\nEND"},
        {"run": "docker ps --format '{{.ID}} {{json .}}'"},
        {"run": 'for ITEM in a b; do echo "$ITEM" "${INPUT_OTHER:-none}" "$INPUT_BRANCH"; done'},
        {"ask": "Explain {{ .Values.image }} on {{ inputs.branch }}"},
    ],
)
def test_a_sound_step_gets_no_warning(step):
    assert warned({"it": step}) == []


def test_defaults_make_a_whole_workflow_strict():
    steps = {"it": {"run": "make\nmake test"}, "ask": {"ask": "Look"}}
    assert warned(steps, defaults={"strict": True}) == []


def test_a_step_that_can_get_round_an_approval_is_named_with_it():
    def around(gate, between):
        steps = {"test": TRUE, "gate": {"approve": "Sure?", "after": ["test"]} | gate}
        steps |= {"note": TRUE | {"after": ["gate"]} | between, "ship": TRUE | {"after": ["note"]}}
        return [each.partition(". ")[0] for each in warned(steps)]

    assert around({}, {}) == around({"if": "always"}, {}) == []
    assert around({"if": "failure"}, {}) == ["steps.note.after: note can run with nobody asked"]
    assert "ship can run though the approval gate is denied" in around({}, {"if": "always"})[0]


@pytest.mark.parametrize(
    "example", sorted((Path(__file__).parents[2] / "examples").glob("*.yml")), ids=lambda p: p.name
)
def test_the_examples_give_no_warning(example):
    assert warnings_of(WorkflowFile(example).check(keeping=True).plan) == []


def test_a_key_of_the_authors_own_may_hold_anchors(tmp_path):
    (file := tmp_path / "it.yml").write_text(
        "x-common: &common {retries: 2, tags: ci}\nsteps: {a: {<<: *common, run: make}}"
    )
    assert WorkflowFile(file).spec.stored() == {
        "name": "it",
        "steps": {"a": {"retries": 2, "tags": ["ci"], "run": "make"}},
    }


def test_a_glob_past_its_limit_is_refused_before_anything_runs():
    with pytest.raises(InvalidInput, match=r"steps\.it\.save: .* more than 256 alternatives"):
        warned({"it": TRUE | {"save": ["{a,b}" * 9]}})


PORTS = [{"host": "a", "port": 80}, {"host": "b", "port": 81, "tags": ["x"]}]


@pytest.mark.parametrize(
    ("output", "listed"),
    [
        ("\n".join(json.dumps(each, indent=2) for each in PORTS), PORTS),
        ("\r\n".join(json.dumps(each, indent=1).replace("\n", "\r\n") for each in PORTS), PORTS),
        ("".join(map(json.dumps, PORTS)), PORTS),
        (f"Here they are:\n```json\n{json.dumps(PORTS, indent=2)}\n```\nThat is all.", PORTS),
        ('"a b"\n"caf\\u00e9"\n', ["a b", "café"]),
        ('[INFO] a\n"b" and c\n{x}\n', ["[INFO] a", '"b" and c', "{x}"]),
        ("\n", []),
        ('"a"\nnull\n"b"\n', ["a", None, "b"]),
        ("3.10\n3.11\n", ["3.10", "3.11"]),
        ('[null, "a"]', [None, "a"]),
    ],
)
def test_a_steps_output_gives_the_items_that_it_means(output, listed):
    assert items.from_output(output) == listed


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (f"Cloning...\n{json.dumps(PORTS, indent=2)}", 2),
        (f"{json.dumps(PORTS)}\nDone", 1),
        (f"{json.dumps(PORTS[0], indent=2)}\n{json.dumps(PORTS[0], indent=2)[:-1]}", 7),
        (repr(PORTS), 1),
        (f"Cloning...\n{json.dumps(PORTS[0])}\n{json.dumps(PORTS[1])}", 2),
        (f"{json.dumps(PORTS)} ok", 1),
        ("[80,81]\nDone", 1),
        ("./a\0./b\0", 1),
        ("a\n\x1b[32mb\x1b[0m", 2),
    ],
)
def test_output_that_is_partly_json_is_refused(output, line):
    with pytest.raises(items.BadLine, match=f"^line {line}:"):
        items.from_output(output)


def test_options_that_mean_the_same_have_one_spelling():
    one = {"timeout": "60", "tags": ("a", "b"), "cwd": "./app/", "priority": 0, "env": {"timeout": "60"}}
    other = {"timeout": "1m", "tags": ["b", "a"], "cwd": "app", "env": {"timeout": "60"}}
    assert canonical({"job": one}) == canonical({"job": other})
    assert canonical(one) != canonical(other | {"env": {"timeout": "1m"}})
    assert canonical(one) != canonical(other | {"network": False})
