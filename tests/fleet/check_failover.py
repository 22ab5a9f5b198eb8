"""A standby takes over under load from a primary that crashes, hangs, or turns read-only."""

import time

import pytest
from support.failover import Load, Standby, ask
from support.fleet import Fleet
from support.scenarios import LEAN
from support.servers import Postgres, Redis


def turn_read_only(primary):
    """As a cluster's manager may fence it, with its clients still connected."""
    ask(primary, "ALTER SYSTEM SET default_transaction_read_only = on")
    ask(primary, "SELECT pg_reload_conf()")
    time.sleep(1)


@pytest.mark.parametrize("fault", [Postgres.stop, Postgres.pause, turn_read_only], ids=lambda each: each.__name__)
def test_nothing_that_was_accepted_is_lost(tmp_path, fault):
    with Postgres() as primary, Standby(primary) as standby, Redis() as redis:
        url = primary.new_database().replace(f"{primary.port}/", f"{primary.port},127.0.0.1:{standby.port}/")
        with Fleet(tmp_path, url, redis.url, composition=LEAN) as fleet:
            fleet.scheduler(), fleet.worker("one", wait=False), fleet.worker("two", wait=False), fleet.api()
            with Load(fleet, clients=6) as load:
                load.go_on(500)
                fault(primary)
                standby.promote()
                promoted = time.monotonic()
                load.go_on(20)
                print(f"{fault.__name__}: taking work again {time.monotonic() - promoted:.1f} s after the promotion")
                load.go_on(500)
                redis.restart()
                load.go_on(500)
            load.check()
