"""From a name to the addresses that `hosts` lets a connection go to. Connect to these, and never to the name."""

import socket
from collections.abc import Sequence

from seams.records.hosts import REFUSED, authority, barred, matching

SHOWN_HOSTS = 10


class HostRefused(Exception):
    def __init__(self, name: str, port: int, why: str) -> None:
        super().__init__(f"{authority(name, port)} {REFUSED}: {why}.")


def look_up(name: str, port: int) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)]


def allowed_addresses(hosts: Sequence[str], name: str, port: int) -> list[str]:
    """It blocks. A name that is not listed is not looked up either, since a query can carry data out."""
    if not (entries := matching(hosts, name, port)):
        listed = ", ".join([*hosts[:SHOWN_HOSTS], *["and more"] * (len(hosts) > SHOWN_HOSTS)])
        raise HostRefused(name, port, f"this run may reach {f'only {listed}' if hosts else 'no host'}")
    public = all(each.public for each in entries)
    kinds = {address: barred(address, public=public) for address in look_up(name, port)}
    if allowed := [address for address, kind in kinds.items() if not kind]:
        return allowed
    address, kind = next(iter(kinds.items()))
    remedy = "" if barred(address, public=False) else ". Only a name that is listed exactly may lead to one"
    raise HostRefused(name, port, f"it leads to {address}, which is {kind}{remedy}")
