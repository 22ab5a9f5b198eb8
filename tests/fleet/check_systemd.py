"""`seams service` under a real systemd, in a container that is also rebooted."""

import json

import pytest
from fleet.engine import image, podman, seams_image
from support.waiting import until


class Machine:
    def __init__(self):
        seams_image()
        flags = ["--systemd=always", "--network=none", "--cap-add=SYS_ADMIN", "--tmpfs=/tmp"]
        self.id = podman("run", "--detach", *flags, image("systemd")).stdout.strip()

    def __call__(self, line, user="root", check=True):
        login = f"export XDG_RUNTIME_DIR=/run/user/$(id -u); cd; {line}"
        return podman("exec", f"--user={user}", self.id, "bash", "-c", login, check=check, timeout=120).stdout.strip()

    def await_boot(self):
        until(lambda: self("systemctl is-system-running", check=False) in ("running", "degraded"), timeout=90)

    def await_workers(self, count, user="root"):
        until(lambda: json.loads(self("seams status --json", user, False) or "{}").get("workers") == count, timeout=90)

    def reboot(self):
        podman("stop", "--time=60", self.id)
        podman("start", self.id)
        self.await_boot()


@pytest.fixture
def machine():
    machine = Machine()
    try:
        machine.await_boot()
        yield machine
    finally:
        print(machine("journalctl -n 30 --no-pager", check=False))
        podman("rm", "--force", "--time=0", machine.id)


def survives_a_restart(machine, restart, user="root", flags=""):
    job = machine(
        f"seams run --detach {flags} -- sh -c 'touch /tmp/a; until [ -e /tmp/b ]; do sleep 0.1; done; id -un'", user
    )
    until(lambda: machine("ls /tmp/a", check=False))
    machine(f"{restart} && touch /tmp/b", user)
    machine.await_workers(2 if flags else 1, user)
    machine(f"seams wait {job}", user)
    run = json.loads(machine(f"seams show {job} --json", user))
    assert (run["state"], run["attempt"]) == ("succeeded", 1)
    return run["stdout"]["preview"].strip()


@pytest.mark.parametrize(("user", "systemctl"), [("root", "systemctl"), ("ada", "systemctl --user")])
def test_jobs_survive_a_restart_of_the_unit_and_schedules_a_reboot(machine, user, systemctl):
    if user != "root":  # in the place of a login
        machine(f"loginctl enable-linger {user}")
        until(lambda: machine(f"{systemctl} is-system-running", user, False) in ("running", "degraded"))
    machine("seams schedule add --every 2s -- touch /tmp/fired", user)  # which starts a service outside systemd
    assert "Installed and started" in machine("seams service install", user)
    machine.await_workers(1, user)
    assert survives_a_restart(machine, f"{systemctl} restart seams", user) == user
    journal = machine("journalctl --no-pager")
    assert "Seams is up at" in journal and "#link_" not in journal
    machine.reboot()
    assert not machine("ls /tmp/b", check=False)
    until(lambda: machine("ls /tmp/fired", check=False), timeout=90)
    assert "Stopped and removed" in machine("seams service uninstall", user)
    assert not machine(f"{systemctl} list-unit-files --no-legend 'seams*'; pgrep -f 'seams.cli u[p]'", user, False)


def test_a_worker_gets_its_flags_as_they_were_typed_and_adopts_its_jobs(machine):
    label = """'odd=$HOME %h "x" \\ ;'"""
    machine(f"seams service install && seams service install worker --name one --job-user ada --label {label}")
    machine.await_workers(2)
    assert (
        survives_a_restart(machine, "systemctl restart seams-worker-one", flags=f"--label {label} --workspace w")
        == "ada"
    )
    machine("seams service uninstall worker --name one")
    machine.await_workers(1)
