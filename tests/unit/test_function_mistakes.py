"""Mistakes in workflows that would otherwise change a value, or a branch, without a word."""

import pytest
from pydantic import BaseModel, Field, SecretStr

from seams import workflow
from seams.client import code
from seams.domain.plans import Plan
from seams.errors import InvalidInput
from seams.functions.values import Value
from seams.records.workflows import WorkflowSpec
from seams.testing import Simulation


class Login(BaseModel):
    password: SecretStr


@pytest.mark.parametrize(
    ("hint", "value", "cause"),
    [(Login, Login(password="hunter2"), "asterisks"), (dict, {"mean": [float("nan")]}, "Out of range")],
)
def test_a_value_that_json_would_change_is_refused(hint, value, cause):
    with pytest.raises(InvalidInput, match=f"It is not JSON: .*{cause}"):
        Value("It", hint).dump(value)


def test_a_model_arrives_whole_whatever_its_aliases():
    class Both(BaseModel):
        user_id: int = Field(alias="userId")

    class OneWay(BaseModel):
        written: int = Field(default=0, serialization_alias="out")
        read: int = Field(default=0, validation_alias="into")

    assert Value("It", Both).dump(Both(userId=1)) == {"userId": 1}
    value, given = Value("It", list[OneWay]), [OneWay(written=1, into=2)]
    assert value.load(value.dump(given)) == given


def test_null_and_asterisks_are_values_too():
    assert Value("It", dict).dump({"a": None, "b": "*" * 10, "c": {1}}) == {"a": None, "b": "*" * 10, "c": [1]}


def test_a_step_may_be_async_and_a_call_says_how_files_reach_it():
    async def four() -> int:
        return 4

    @workflow
    def main(flow):
        with pytest.raises(InvalidInput, match=r"upload: .* name that in `fetch`"):
            flow.run("ls", upload=["data"])
        return flow.step(four)

    assert Simulation().run(main) == 4


def test_a_relative_import_outside_a_package_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(code.sys.path))
    (file := tmp_path / "lonely_flow.py").write_text("from .other import x")
    with pytest.raises(InvalidInput, match=r"needs an __init__\.py") as refused:
        code.load(file, "main")
    assert "client/code.py" not in str(refused.value)


def test_a_state_that_no_step_ends_in_is_refused():
    def plan(when):
        return Plan(WorkflowSpec.parse({"steps": {"a": {"run": "true"}, "b": {"run": "true", "when": when}}}))

    assert plan("steps.a.state == 'failed' || steps.a.output.state == 'open'").after["b"] == ["a"]
    with pytest.raises(InvalidInput, match="never as 'success'"):
        plan("steps.a.output && !('success' == steps.a.state)")
