"""What the Helm chart renders. `bin/check-fleet kubernetes` gives it to a real API server, and runs its pods."""

import json

import click
import pytest
from seams.cli.main import seams
from support.chart import CHART, EVERYTHING, REQUIRED, helm, render


@pytest.fixture(scope="module")
def objects():
    return render(EVERYTHING)


@pytest.fixture(scope="module")
def deployments(objects):
    return {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == "Deployment"}


def container(deployment):
    return deployment["template"]["spec"]["containers"][0]


def test_each_role_has_probes_a_budget_and_flags_that_exist(objects, deployments):
    budgets = {each["metadata"]["name"]: each["spec"] for each in objects if each["kind"] == "PodDisruptionBudget"}
    assert set(deployments) == {"fleet-api", "fleet-scheduler", "fleet-worker-default", "fleet-worker-gpu"}
    for name, deployment in deployments.items():
        assert budgets[name]["selector"]["matchLabels"] == deployment["template"]["metadata"]["labels"]
        assert {"readinessProbe", "livenessProbe"} <= container(deployment).keys()
        role, *flags = container(deployment)["args"]
        known = {flag for each in seams.get_command(click.Context(seams), role).params for flag in each.opts}
        assert {flag.partition("=")[0] for flag in flags if flag.startswith("--")} <= known
        assert {"name": "SEAMS_OUTPUT_CAP", "value": "10000000000"} in container(deployment)["env"]


def test_secrets_are_only_named_and_the_token_goes_to_the_api_alone(objects, deployments):
    assert "Secret" not in {each["kind"] for each in objects}
    assert [name for name, each in deployments.items() if '"token"' in json.dumps(each)] == ["fleet-api"]


def test_a_pool_overrides_the_defaults_even_with_nothing(deployments):
    default, gpu = (container(deployments[f"fleet-worker-{name}"]) for name in ("default", "gpu"))
    assert {"--drain-on-stop", "--job-user=seams", "--volume=builds=/workspaces"} <= set(default["args"])
    assert {"--label=pool=gpu", '--label=odd=a: "b"'} <= set(gpu["args"]) and "--job-user" not in str(gpu["args"])
    assert gpu["securityContext"]["runAsNonRoot"] and deployments["fleet-worker-gpu"]["replicas"] == 0


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"existingSecret": ""}, "Set existingSecret"),
        ({"api": {}}, "Set api.existingSecret"),
        ({"image": {}}, "Set image.repository"),
        ({"pools": {"Big_One": {}}}, "cannot name a pool"),
        ({"pools": {"big": {"replica": 3}}}, "pools.big.replica is none of"),
    ],
)
def test_a_missing_or_wrong_value_is_named(change, said):
    assert said in helm("template", "fleet", CHART, values=REQUIRED | change).stderr
