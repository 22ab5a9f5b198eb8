"""The units of `seams service`. `bin/check-fleet systemd` runs them under a real systemd."""

import subprocess

import pytest
from support.command_line import ForkedCommandLine
from support.servers import program


@pytest.fixture
def seams(tmp_path):
    return ForkedCommandLine(tmp_path / 'a "b" 100%', XDG_CONFIG_HOME=str(tmp_path / "config"))


def test_systemd_accepts_each_unit_and_only_those_with_jobs_leave_processes_behind(seams, tmp_path):
    commands = {
        "local": ["--workers", "2"],
        "api": ["--run-as", "daemon", "api", "--host", "0.0.0.0"],
        "scheduler": ["--user", "scheduler"],
        "worker": ["worker", "--name", "one", "--label", 'odd=$HOME %h "x" ; y', "--volume", "here=."],
    }
    units = {name: seams("service", "install", "--print", *words).stdout for name, words in commands.items()}
    for name, text in units.items():
        (tmp_path / f"{name}.service").write_text(text)
    verified = subprocess.run([program("systemd-analyze"), "verify", *tmp_path.glob("*.service")], capture_output=True)
    assert verified.returncode == 0 and str(tmp_path).encode() not in verified.stderr, verified.stderr
    assert [name for name, text in units.items() if "KillMode=process" in text] == ["local", "worker"]
    assert "seams.cli up --workers 2\n" in units["local"] and "User=daemon" in units["api"]
    assert r'"odd=$$HOME %%h \"x\" ; y"' in units["worker"] and r'a \"b\" 100%%/home"' in units["worker"]
    assert "WantedBy=default.target" in units["scheduler"] and not (tmp_path / "config").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["install", "wroker"], "Did you mean worker?"),
        (["install", "worker", "--nmae", "x"], "--nmae"),
        (["install", "worker", "--name", "../x"], "cannot name a worker"),
        (["install", "worker", "--label", "a=b\nUser=root"], "control character"),
        (["install", "worker", "--memory", "8X"], "not an amount of memory"),
        (["install", "worker", "--cpus", "0"], "--cpus"),
        (["install", "worker", "--cpus", "nan"], "--cpus"),
        (["install", "worker", "--gpus", "0-3"], "'0-3' is no device"),
        (["install", "worker", "--gpus", ",".join(map(str, range(257)))], "up to 256"),
        (["install", "worker", "--gpus", "0,0"], "each device once"),
        (["install", "worker", "--job-user", "no-such-user"], "There is no user"),
        (["install", "api", "--tls-cert", "absent.crt", "--tls-key", __file__], "absent.crt"),
        (["install", "api", "--tls-cert", __file__], "needs both"),
        (["install", "up", "--detach"], "Leave out --detach"),
        (["uninstall", "api"], "There is no"),
    ],
)
def test_a_mistake_is_refused_before_systemd_is_asked(seams, words, said):
    done = seams("service", *words, "--user", code=None)
    assert done.returncode and said in done.stderr


def test_a_setting_of_the_shell_is_neither_copied_nor_silently_lost(seams, tmp_path):
    ledger = {"SEAMS_LEDGER_URL": "postgresql://seams:hunter2@127.0.0.1/seams"}
    printed = seams("service", "install", "--print", "worker", env=ledger)
    assert "hunter2" not in printed.stdout + printed.stderr and "SEAMS_LEDGER_URL" in printed.stderr
    assert "SEAMS_LEDGER_URL" in seams("service", "install", "--user", "worker", env=ledger, code=1).stderr
    assert not (tmp_path / "config").exists()
