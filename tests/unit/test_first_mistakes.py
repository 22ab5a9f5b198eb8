"""What people get wrong on their first day, and what they are told."""

import shlex
import sys

import pytest
from click.testing import CliRunner
from seams.cli.main import seams

from seams.client.workflow_file import WorkflowFile
from seams.domain.templates import item_variables
from seams.errors import InvalidInput
from seams.records.options import JobSpec
from seams.runtime.settings import Settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SEAMS_HOME", str(tmp_path))
    monkeypatch.delenv("SEAMS_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run make test --timeout 2h", "--timeout comes after the command"),
        ("run make --timeout=2h", "--timeout comes after the command"),
        ("schedule add --cron @daily 'Update the dependencies' --ask", "--ask comes after the command"),
        ("stop", "Did you mean down?"),
    ],
)
def test_a_misplaced_flag_or_another_programs_word_is_refused_with_the_remedy(line, words):
    result = CliRunner().invoke(seams, shlex.split(line))
    assert result.exit_code == 2 and words in result.output


@pytest.mark.parametrize("line", ["SEAMS_MODEL qwen3", 'SEAMS_MODEL_KEY="unclosed'])
def test_a_line_of_the_settings_file_that_cannot_be_read_is_refused_by_its_number(home, line):
    (home / ".env").write_bytes(f"\ufeffSEAMS_LEASE=5s\r\n\r\n{line}\r\n".encode())
    with pytest.raises(InvalidInput, match=r"\.env:3: this is not a setting"):
        Settings.load()


def test_a_column_with_accents_gives_a_variable_that_can_be_guessed():
    variables = item_variables({"Prénom usuel": "Zoë", "Größe": "1,5"})
    assert (variables["ITEM_PRENOM_USUEL"], variables["ITEM_GROSSE"]) == ("Zoë", "1,5")


@pytest.mark.parametrize("text", ["steps: [{run: ls}]", "steps: {a: ls}"])
def test_steps_of_the_wrong_shape_are_refused_in_the_files_own_terms(home, text):
    (home / "flow.yml").write_text(text)
    with pytest.raises(InvalidInput, match="this must be a mapping"):
        WorkflowFile(home / "flow.yml").check()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"tags": ["a", 2]}, "tags, item 2: Input should be a valid string"),
        ({"command": ["a", "b", 3]}, "command, item 3: Input should be a valid string"),
        ({"command": 3}, "command: Input should be a valid string, or a valid list"),
        ({"env": {"str": 1}}, "env.str: Input should be a valid string"),
        (
            {"labels": {"a b": "c"}},
            "labels: the name 'a b': it may have only letters, digits and _, and after the first also . and -",
        ),
    ],
)
def test_a_bad_option_is_placed_as_its_author_would_place_it(options, said):
    with pytest.raises(InvalidInput) as refusal:
        JobSpec.parse({"command": "true"} | options)
    assert str(refusal.value) == said


def test_new_prints_commands_that_can_be_pasted_and_the_file_to_edit(home, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my projects/python")
    output = CliRunner().invoke(seams, ["new", "tool", "greet"]).output
    assert "'/my projects/python' -m pytest" in output and str(home / "seams.yml") in output


def test_steering_without_a_session_is_refused():
    result = CliRunner().invoke(seams, ["ask", "--mode", "steer", "Stop"])
    assert result.exit_code == 125 and "--session" in result.output


def test_doctor_finds_a_misspelt_setting(home):
    (home / ".env").write_text("SEAMS_MODLE=qwen3\nSEAMS_SECRET_A=1\nSEAMS_URL=http://127.0.0.1:1\n")
    [found] = [line for line in CliRunner().invoke(seams, ["doctor"]).output.splitlines() if ".env" in line]
    assert "Did you mean SEAMS_MODEL?" in found


@pytest.mark.parametrize(
    ("content", "words"),
    [("PK\3\4\0", "workbook"), ("a," * 501, "500 columns"), ("a\n" + "b\n" * 10_001, "10,000")],
    ids=["xlsx", "wide", "long"],
)
def test_a_table_that_is_no_csv_or_too_large_is_refused(home, content, words):
    (home / "list.csv").write_text(content)
    (home / "flow.yml").write_text("steps: {each: {run: 'true', for_each: list.csv}}")
    with pytest.raises(InvalidInput, match=words):
        WorkflowFile(home / "flow.yml")
