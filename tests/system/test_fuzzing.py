"""Requests that schemathesis invents from the OpenAPI document. No worker is attached and webhooks are off, so none of
them runs or calls anything.

The suite makes a short, seeded pass. For a deep one, on both ledgers:

    FUZZ_EXAMPLES=100 bin/test tests/system/test_fuzzing.py
"""

import os
import subprocess
import sys

import pytest
from support.fleet import TOKEN
from support.service import service
from support.waiting import until

DEPTH = os.environ.get("FUZZ_EXAMPLES")

# On a run that nobody will ever take, these would wait for good.
CONFIG = """
[parameters]
"query.follow" = false
"query.wait" = "0"
"""


def furnish(fleet):
    """Things for the operations that would otherwise only ever answer 404, as schemathesis' configuration."""
    fleet.ask("Hello"), fleet.post("/schedules", every="1d", job={"command": "true"})
    steps = {"gate": {"approve": "{{ inputs.what }}?"}, "each": {"run": "true", "for_each": [1, 2]}}
    fleet.call("PUT", "/workflows/kept", json={"inputs": {"what": "Go"}, "steps": steps})
    workflow, ended = fleet.post("/workflows/kept/runs"), fleet.post(f"/runs/{fleet.job('true')['id']}/cancel")
    [approval] = until(lambda: fleet.get("/approvals")["items"])
    upload = fleet.post("/uploads", files=[{"path": "data", "bytes": 10**6}])
    small = fleet.post("/uploads", files=[{"path": "data", "bytes": 500}])
    fleet.call("PUT", f"/uploads/{small['id']}/0", content=b"line\n" * 100)
    [file] = fleet.get(f"/runs/{small['id']}/files")["items"]
    known = {
        "workflows/{name}/runs": ("name", "kept"),
        "runs/{id}/steps": ("id", workflow["id"]),
        "runs/{id}/retry": ("id", ended["id"]),
        "approvals/{id}": ("id", approval["id"]),
        "uploads/{id}/{offset}": ("id", upload["id"]),
        "spills/{id}": ("id", file["locator"].removeprefix("spill://")),
    }
    return "".join(
        f'[[operations]]\ninclude-path = "/api/v1/{path}"\nparameters = {{"path.{name}" = "{value}"}}\n'
        for path, (name, value) in known.items()
    )


@pytest.fixture(params=["sqlite", "postgres"] if DEPTH else ["postgres"])
def fleet(request, tmp_path):
    with service(request, tmp_path, SEAMS_WEBHOOK_HOSTS="none") as fleet:
        yield fleet


@pytest.mark.timeout(3600 if DEPTH else 120)
def test_no_request_makes_the_api_break(fleet, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG + furnish(fleet))
    depth = f"-n {DEPTH} --phases coverage,fuzzing" if DEPTH else "-n 3 --phases fuzzing --seed 1"
    flags = f"{depth} --checks not_a_server_error,response_schema_conformance --suppress-health-check all --no-shrink"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{fleet.url}/openapi.json", *flags.split()]
    done = subprocess.run(
        [*command, "--max-redirects", "0", "--header", f"Authorization: Bearer {TOKEN}"],
        cwd=tmp_path,
        env=os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
