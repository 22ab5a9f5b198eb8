"""The container shell under rootless Podman, also where that goes by Docker's name.

It all happens in a mount namespace, in which /etc has one more user. The machine's own accounts stay as they are.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from fleet.engine import CACHE, CONTAINERS_CONF, base, podman, run, seams_image

UID = 61_234
SCRIPT = """
set -eu
for file in passwd group subuid subgid; do mount --bind $TOP/$file /etc/$file; done
mount --bind $TOP/opt /opt
mount -t tmpfs shm /dev/shm
mount --make-rshared /
cd $TOP/home
as="setpriv --reuid $UID_ --regid $UID_ --clear-groups"
trap '$as /opt/seams/bin/seams down; kill $(cat run/libpod/tmp/pause.pid)' EXIT
$as podman import --quiet $BASE localhost/base >/dev/null
$as /opt/seams/bin/seams up --detach --port 0
$as timeout 30 /opt/seams/bin/seams run --provider box --sandbox workspace-write --cwd $TOP/home/work -- touch made
"""


@pytest.fixture(scope="module")
def top():
    """With the image's installation of Seams, which any user can read."""
    base()
    # A short path: Podman cannot clear a container away if its folder for running ones has over 50 characters.
    with tempfile.TemporaryDirectory(prefix="seams-", dir="/var/tmp") as folder:
        os.chmod(top := Path(folder), 0o755)
        container = podman("create", seams_image()).stdout.strip()
        podman("cp", f"{container}:/opt", top)
        podman("rm", container)
        (python := top / "opt/seams/bin/python").unlink()
        python.symlink_to("/usr/bin/python3")  # the same as in the image, on Debian 12
        (top / "passwd").write_text(f"{Path('/etc/passwd').read_text()}rootless:x:{UID}:{UID}::{top}/home:/bin/sh\n")
        (top / "group").write_text(f"{Path('/etc/group').read_text()}rootless:x:{UID}:\n")
        for name in ("subuid", "subgid"):
            (top / name).write_text("rootless:3000000:65536\n")
        (top / "containers.conf").write_text(CONTAINERS_CONF)
        (top / "docker").symlink_to(shutil.which("podman"))
        yield top


@pytest.mark.parametrize(("engine", "options"), [("podman", []), ("docker", []), ("podman", ["--userns=keep-id"])])
def test_a_command_writes_to_its_folder_as_the_workers_user(top, engine, options):
    shutil.rmtree(home := top / "home", ignore_errors=True)
    for folder in ("work", "run", "seams", ".config/containers"):
        (home / folder).mkdir(parents=True, mode=0o700)
    (home / ".config/containers/storage.conf").write_text('[storage]\ndriver = "overlay"\n')
    config = {"image": "localhost/base", "engine": [str(top / engine) if engine == "docker" else engine]}
    row = {"id": "box", "plugin": "bash-container", "config": config | {"options": options}}
    (home / "seams/seams.yml").write_text(f"- {row}\n")
    run("chown", "-R", f"{UID}:{UID}", home)
    environ = {"TOP": top, "UID_": UID, "BASE": CACHE / "base.tar", "HOME": home, "SEAMS_HOME": home / "seams"}
    environ |= {
        "PATH": "/usr/sbin:/usr/bin",
        "XDG_RUNTIME_DIR": home / "run",
        "CONTAINERS_CONF": top / "containers.conf",
    }
    run(
        "unshare", "--mount", "sh", "-c", SCRIPT, env={name: str(value) for name, value in environ.items()}, timeout=120
    )
    assert (home / "work/made").stat().st_uid == UID
