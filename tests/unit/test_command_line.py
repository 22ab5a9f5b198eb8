"""What the command line does with no service."""

import json
import stat
from datetime import datetime

import pytest
from click.testing import CliRunner
from seams.cli import roles, terminal
from seams.cli.main import seams
from seams.cli.times import parse_time
from support.surfaces import commands

from seams.errors import InvalidInput
from seams.records.runs import Output
from seams.runtime.home import Home
from seams.runtime.settings import Settings


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SEAMS_HOME", str(tmp_path / "home"))
    return Home.find().create()


def call(*arguments, input=None):
    return CliRunner().invoke(seams, arguments, input=input, catch_exceptions=False)


@pytest.mark.parametrize("path", [path for path, _ in commands()])
def test_every_help_has_an_example(path):
    assert path in call(*path.split()[1:], "--help").stdout.partition("Example")[2]


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean schedule?" in call("shedule").stderr


def test_looking_starts_no_service(home):
    result = call("ls")
    assert result.exit_code == 1 and "seams up" in result.stderr
    assert call("wait", "run_a").exit_code == 125
    assert list(home.path.iterdir()) == []


def test_control_characters_are_shown_and_not_obeyed(capsys):
    text = "a\x1b[2J\x9b\r\u202eb"
    assert terminal.harmless(text + "\tc\n") == r"a\x1b[2J\x9b\r\u202eb" + "\tc\n"
    terminal.as_json(Output(preview=text))
    printed = capsys.readouterr().out
    assert printed.isascii() and json.loads(printed)["preview"] == text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2030-07-01 09:00", "2030-07-01T09:00+02:00"),
        ("2030-07-01t07:00z", "2030-07-01T09:00+02:00"),
        ("2030-03-31 02:30", "2030-03-31T03:00+02:00"),
        ("17:30", "2030-03-30T17:30+01:00"),
        ("9:00", "2030-03-31T09:00+02:00"),
        ("Tomorrow 17:30", "2030-03-31T17:30+02:00"),
    ],
)
def test_times_are_read_as_people_type_them(typed, meant):
    noon = datetime.fromisoformat("2030-03-30T12:00+01:00")
    assert parse_time(typed, "europe/berlin", noon) == datetime.fromisoformat(meant)


@pytest.mark.parametrize("typed", ["1700", "25:00", "01/02/2030", ""])
def test_an_unclear_time_is_refused(typed):
    with pytest.raises(InvalidInput, match="is not a time"):
        parse_time(typed, "UTC")


def test_config_set_keeps_the_rest_of_the_file(home):
    home.env_file.write_bytes(b"\xef\xbb\xbfSEAMS_MODEL=old\r\n# mine\r\nSEAMS_GRACE=5s\r\nOTHER=1")
    key = "a'b\\c $d #e="
    assert call("config", "set", "model=new", f"model-key={key}", "SEAMS_GRACE=", "PROD_URL=x").exit_code == 0
    assert call("config", "set", "SEAMS_SANDBOX", "read-only").exit_code == 0
    settings = Settings.load()
    assert (settings.model, settings.model_key, settings.sandbox) == ("new", key, "read-only")
    assert (settings.environ["OTHER"], settings.environ["PROD_URL"]) == ("1", "x")
    assert "SEAMS_GRACE" not in settings.environ and "# mine" in home.env_file.read_text()
    assert stat.S_IMODE(home.env_file.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ("modle=x", "Did you mean model?"),
        ("sandbox=none", "SEAMS_SANDBOX"),
        ("lease=soon", "not a duration"),
        ("broker-url=amqp://x", "redis://"),
        ("config=missing.yml", "no file"),
        ("SEAMS_HOME=/x", "only in the environment"),
    ],
)
def test_config_set_writes_nothing_if_one_pair_is_bad(home, bad, words):
    result = call("config", "set", "model=m", bad)
    assert result.exit_code == 1 and words in result.stderr
    assert not home.env_file.exists()


def test_secrets_are_private_files(home):
    assert call("secret", "set", "TOKEN", input="hunter2\n").exit_code == 0
    assert stat.S_IMODE((home.secrets / "TOKEN").stat().st_mode) == 0o600
    assert call("secret", "ls").stdout == "TOKEN\n"
    refused = call("secret", "set", "OTHER=hunter2", input="x")
    assert refused.exit_code == 1 and "hunter2" not in refused.output
    assert call("secret", "set", "TOKEN", input="\n").exit_code == 1
    assert call("secret", "rm", "TOKEN").exit_code == 0
    assert call("secret", "rm", "TOKEN").exit_code == 1


def test_a_log_is_trimmed_under_a_writer_that_keeps_it_open(home):
    home.logs.mkdir()
    with (home.logs / "api.log").open("ab", buffering=0) as log:
        log.write(b"x" * roles.MAX_LOG_BYTES + b"old")
        roles.trim_logs(home)
        log.write(b"new")
    older = (home.logs / "api.log.1").read_bytes()
    assert len(older) == roles.MAX_LOG_BYTES and older.endswith(b"old")
    assert (home.logs / "api.log").read_bytes() == b"new"
