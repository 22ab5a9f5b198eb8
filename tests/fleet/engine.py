"""Podman with a store of its own, and the images of the checks, made without a registry."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("SEAMS_FLEET_CACHE", "/var/tmp/seams-fleet"))
SEAMS = "localhost/seams"
STAND_INS = {
    "servers": "docker.io/library/redis:7.0",
    "postgres": "docker.io/library/postgres:15",
    "socat": "docker.io/alpine/socat:1.8.0.3",
    "seaweedfs": "docker.io/chrislusf/seaweedfs:4.18",
}
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
"""
ENVIRON = os.environ | {
    "CONTAINERS_CONF": str(CACHE / "containers.conf"),
    "CONTAINERS_STORAGE_CONF": str(CACHE / "storage.conf"),
}


def run(*command, check=True, env=ENVIRON, timeout=1200, **options):
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, timeout=timeout, **options)
    assert not (check and done.returncode), f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done


def podman(*arguments, **options):
    return run("podman", *arguments, **options)


@cache
def base():
    """Debian with Python, which trusts the authorities that this machine trusts."""
    CACHE.mkdir(exist_ok=True)
    network = f'[network]\nnetwork_backend = "netavark"\nnetwork_config_dir = "{CACHE}/networks"\n'
    (CACHE / "containers.conf").write_text(CONTAINERS_CONF + network)
    store = f'[storage]\ndriver = "overlay"\ngraphroot = "{CACHE}/store"\nrunroot = "{CACHE}/run"\n'
    (CACHE / "storage.conf").write_text(store)
    if not (archive := CACHE / "base.tar").exists():
        root = CACHE / "root"
        if not (root / "usr/bin/python").exists():
            packages = "--include=python3,python3-venv,python-is-python3,ca-certificates"
            run("debootstrap", "--variant=minbase", packages, "bookworm", root)
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/machine.crt")
        run("tar", "-C", root, "--exclude=*.deb", "--exclude=./dev/*", "-cf", archive, ".")
        shutil.rmtree(root)
    if podman("image", "exists", "localhost/seams-base", check=False).returncode:
        changes = ["ENV PIP_CERT=/etc/ssl/machine.crt", "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
        podman("import", *(f"--change={each}" for each in changes), archive, "localhost/seams-base")
    return "localhost/seams-base"


def _build(*arguments):
    podman("build", "--network=host", "--pull-never", "--layers", f"--build-arg=BASE={base()}", *arguments)


@cache
def seams_image():
    _build("--tag", SEAMS, ROOT)
    return SEAMS


@cache
def image(stage):
    """A stage of images/Containerfile."""
    base()
    context = shutil.copytree(Path(__file__).parent / "images", CACHE / "context", dirs_exist_ok=True)
    if not (context / "weed").exists():
        shutil.copy(shutil.which("weed"), context)
    _build("--target", stage, "--tag", name := STAND_INS.get(stage, f"localhost/seams-{stage}"), context)
    return name
