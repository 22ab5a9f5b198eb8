"""Servers that are replaced while a fleet works."""

from contextlib import closing

import pytest
from support.failover import Load, Standby, ask
from support.fleet import Fleet
from support.scenarios import LEAN
from support.servers import Postgres, Redis

from seams.errors import InvalidInput
from seams.ledger import Ledger
from seams.ledger.db import engines


def test_nothing_is_lost_when_the_standby_is_promoted_and_redis_is_replaced(tmp_path):
    with Postgres() as primary, Standby(primary) as standby, Redis() as redis:
        # The standby comes first, so that the roles must pass it over for as long as it is one.
        url = primary.new_database().replace("@", f"@127.0.0.1:{standby.port},")
        with Fleet(tmp_path, url, redis.url, composition=LEAN) as fleet:
            fleet.scheduler(), fleet.worker(wait=False), fleet.api()
            with Load(fleet) as load:
                load.go_on(30)
                primary.stop()
                standby.promote()
                load.go_on(30)
                redis.restart()
                load.go_on(30)
            load.check()
            assert f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}/" in fleet.get("/status")["ledger"]
            assert ask(standby, "SELECT pg_is_in_recovery()") == [(False,)]


@pytest.mark.parametrize(
    ("url", "hosts", "ports"),
    [
        ("postgresql://u:p,w@a:1,b:2/db?sslmode=require", "a,b", "1,2"),
        ("postgres://u:p,w@a,b:2/db", "a,b", "5432,2"),
        ("postgresql://u:p,w@[::1]:1,[::2]/db", "::1,::2", "1,5432"),
        ("postgresql://u:p,w@/db?host=a,b&port=1,2", "a,b", "1,2"),
        ("postgresql://u:p,w@/db?host=a,b&port=7", "a,b", "7,7"),
        ("postgresql://u:p,w@/db?host=a:1&host=b:2", "a,b", "1,2"),
    ],
)
def test_each_spelling_of_several_hosts_is_read(url, hosts, ports):
    engine = engines.make_engine(engines.parse_url(url), 10, 1)
    options = engine.dialect.create_connect_args(engine.url)[1]
    assert [options[name] for name in ("host", "port", "password", "dbname")] == [hosts, ports, "p,w", "db"]
    with closing(Ledger(url)) as ledger:
        assert "p,w" not in ledger.url and hosts.split(",")[1] in ledger.url


@pytest.mark.parametrize(
    "url", ["postgresql://a:1,,b/db", "postgresql://a:x,b/db", "postgresql:///db?host=a,b&port=1,2,3"]
)
def test_a_wrong_list_of_hosts_is_refused(url):
    with pytest.raises(InvalidInput, match="SEAMS_LEDGER_URL"):
        Ledger(url)
