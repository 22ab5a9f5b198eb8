"""The Helm chart, rendered."""

import json
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from support.servers import program

CHART = Path(__file__).parents[2] / "deploy/helm/seams"
REQUIRED = {"image": {"repository": "localhost/seams"}, "existingSecret": "servers", "api": {"existingSecret": "token"}}
EVERYTHING = REQUIRED | {
    "caSecret": "authority",
    "settings": {"SEAMS_RETENTION": "7d", "SEAMS_OUTPUT_CAP": 10_000_000_000},
    "api": {"existingSecret": "token", "tlsSecret": "certificate"},
    "pools": {
        "default": {"existingClaim": "builds"},
        "gpu": {
            "replicas": 0,
            "jobUser": "",
            "labels": {"gpu": "a100", "odd": 'a: "b"'},
            "existingSecret": "model",
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        },
    },
}


def helm(*arguments, values):
    command = [program("helm"), *map(str, arguments), "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    done = helm("template", "fleet", CHART, values=values)
    assert not done.returncode, done.stderr
    return [each for each in YAML(typ="safe").load_all(done.stdout) if each]
