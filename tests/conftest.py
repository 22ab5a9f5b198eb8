import gc
import os
import shutil
import signal
import tempfile
from contextlib import closing
from functools import cache, partial

import pytest
from hypothesis import HealthCheck, settings
from support.servers import S3, Postgres, Redis

from seams.ledger import Ledger

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
pytest.register_assert_rewrite(*(f"seams.{seam}.conformance" for seam in ("shell", "sandbox", "files", "terminal")))


def pytest_configure(config):
    """Before any fixture or import, so that no test can reach the developer's own service."""
    gc.set_threshold(20_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` ignores it, for all descendants
    for name in [name for name in os.environ if name.startswith("SEAMS_")]:
        del os.environ[name]
    home = os.environ["SEAMS_HOME"] = tempfile.mkdtemp(prefix="seams-test-home-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))


def _fail_a_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI runs every test. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def s3():
    with S3() as server:
        yield server


@pytest.fixture(scope="session")
def new_ledger(request, tmp_path_factory):
    """Makes a database of a kind, by copying one that has been migrated. That takes a sixth of the time."""

    @cache
    def original(kind):
        url = _empty_database(request, kind, tmp_path_factory.mktemp("migrated"))
        with closing(Ledger(url)) as ledger:
            ledger.migrate()
        return url

    def copy(kind, folder):
        if kind == "sqlite":
            return f"sqlite:///{shutil.copy(original(kind).removeprefix('sqlite:///'), folder)}"
        return request.getfixturevalue("postgres").new_database(like=original(kind))

    return copy


def _empty_database(request, kind, folder):
    if kind == "sqlite":
        return f"sqlite:///{folder / 'ledger.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(params=["sqlite", "postgres"])
def ledger_url(request, tmp_path, new_ledger):
    """A database of each kind. It is empty, unless the test also takes `ledger`."""
    make = new_ledger if "ledger" in request.fixturenames else partial(_empty_database, request)
    return make(request.param, tmp_path)


@pytest.fixture
def ledger(ledger_url):
    with closing(Ledger(ledger_url)) as ledger:
        ledger.migrate()
        yield ledger
