"""A fleet in which every connection is TLS, under a private authority."""

import ssl
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx
import pytest
import redis
from seams.workers.consumers import _app
from support.certificates import Authority, TlsFront, TlsPostgres, TlsRedis
from support.command_line import ForkedCommandLine
from support.fleet import TOKEN, Fleet
from support.scenarios import LEAN
from support.waiting import until

from seams.broker import connection
from seams.errors import Unavailable
from seams.ledger import Ledger
from seams.runtime.settings import Settings
from seams.spill.providers.s3 import S3Store
from seams.spill.stores import open_store


@pytest.fixture(scope="module")
def spill_url(tmp_path_factory):
    """The first write to SeaweedFS takes 13 s, so the roles write to it only in `bin/check-fleet tls`."""
    return str(tmp_path_factory.mktemp("spills"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3, spill_url):
    folder = tmp_path_factory.mktemp("tls")
    ours, theirs = Authority(folder / "ours"), Authority(folder / "theirs")
    pair = ours.issue()
    with ExitStack() as stack:
        servers = TlsPostgres(pair), TlsRedis(pair), TlsFront(pair, s3.ports["s3.port"])
        ledger, broker, store = map(stack.enter_context, servers)
        environ = s3.environ | {
            "SEAMS_LEDGER_URL": ledger.new_database(),
            "SEAMS_BROKER_URL": broker.url,
            "SEAMS_SPILL_URL": s3.url,
            "SEAMS_CA_FILE": str(ours.file),
            "AWS_ENDPOINT": f"https://127.0.0.1:{store.port}",
        }
        fleet = stack.enter_context(
            Fleet(folder / "fleet", "", "", composition=LEAN, **environ | {"SEAMS_SPILL_URL": spill_url})
        )
        fleet.start("api", "api", "--port", fleet.port, "--tls-cert", pair[0], "--tls-key", pair[1])
        fleet.worker(wait=False)
        until(lambda: "The API listens" in fleet.logs() and "has joined" in fleet.logs(), timeout=90)
        client = {"SEAMS_URL": f"https://127.0.0.1:{fleet.port}", "SEAMS_TOKEN": TOKEN, "SEAMS_CA_FILE": str(ours.file)}
        seams = ForkedCommandLine(folder / "client", **client)
        yield SimpleNamespace(fleet=fleet, environ=environ, seams=seams, pair=pair, theirs=theirs, broker=broker)


def test_a_job_and_its_long_output_cross_every_connection(site):
    assert site.seams("run", "--", "seq", "200000").stdout.split() == [str(number) for number in range(1, 200_001)]
    assert site.seams.json("status")["broker_reachable"]
    with redis.Redis.from_url(site.broker.url, ssl_ca_certs=site.environ["SEAMS_CA_FILE"]) as broker:
        until(lambda: any(client["cmd"] == "brpop" for client in broker.client_list()))
    assert "broker" not in site.fleet.logs() and "Traceback" not in site.fleet.logs(), site.fleet.logs()


@pytest.mark.anyio
async def test_the_spill_store_is_trusted(site):
    store = S3Store("s3://seams", site.environ)
    assert (await store.has("ready"), await store.has("anything")) == (True, False)


@pytest.fixture(params=["is not trusted. If a private authority signed it, set SEAMS_CA_FILE", "is for another name"])
def wrong(request, site):
    """What the error must say, and the change to a client's variables that brings it about."""
    if "trusted" in request.param:
        return request.param, lambda environ: environ | {"SEAMS_CA_FILE": str(site.theirs.file)}
    return request.param, lambda environ: {name: at.replace("127.0.0.1", "localhost") for name, at in environ.items()}


def test_the_client_says_once_what_is_wrong_with_a_certificate(site, wrong):
    fault, spoil = wrong
    [said] = site.seams("status", env=spoil(site.seams.environ), code=1).stderr.splitlines()
    assert "The certificate of the service at https://" in said and fault in said


@pytest.mark.anyio
async def test_a_role_says_what_is_wrong_with_each_servers_certificate(site, wrong, monkeypatch):
    fault, spoil = wrong
    for name, value in spoil(site.environ).items():
        monkeypatch.setenv(name, value)
    settings = Settings.load()
    with closing(Ledger(settings.ledger)) as ledger, pytest.raises(Unavailable, match=f"of the ledger at .* {fault}"):
        ledger.migrate()
    with pytest.raises(Unavailable, match=f"of the spill store at .* {fault}"):
        await open_store(settings).has("anything")
    assert fault in connection.trouble(settings.broker)
    with _app(settings.broker) as app, app.connection_for_read() as celery, pytest.raises(Exception, match="verify"):
        celery.connect()


def test_the_mcp_server_reaches_its_own_api(site):
    job = site.seams.id("run", "-d", "true")
    asked = {"name": "get_run", "arguments": {"run_id": job}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": asked}
    headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/json, text/event-stream"}
    trust = ssl.create_default_context(cafile=site.environ["SEAMS_CA_FILE"])
    url = f"https://127.0.0.1:{site.fleet.port}/mcp"
    result = httpx.post(url, json=call, headers=headers, verify=trust, trust_env=False, timeout=60).json()["result"]
    assert not result.get("isError") and job in result["content"][0]["text"], result


def test_celerys_spelling_of_a_tls_option_works_too(site):
    url = f"{site.broker.url}?ssl_cert_reqs=CERT_REQUIRED&ssl_ca_certs={site.environ['SEAMS_CA_FILE']}"
    assert connection.trouble(url) is None


def test_wrong_files_and_a_wrong_scheme_are_named(site):
    seams, (certificate, key) = site.seams, site.pair
    assert "needs both" in seams("api", "--tls-cert", certificate, code=1).stderr
    assert "another certificate's" in seams("api", "--tls-cert", site.theirs.file, "--tls-key", key, code=1).stderr
    assert "no certificate in PEM" in seams("status", env={"SEAMS_CA_FILE": str(key)}, code=1).stderr
    assert "SEAMS_CA_FILE: Cannot use" in seams("scheduler", env={"SEAMS_CA_FILE": f"{key}.gone"}, code=1).stderr
    assert "https://" in seams("doctor", env={"SEAMS_URL": site.fleet.url}, code=1).stdout
