"""The entries of `hosts`, and what a list of them lets a connection reach.

The proxy imports this, so it uses the standard library only.
"""

import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

MAX_HOSTS = 200
MAX_NAME = 253
PUBLIC = "public/"
REFUSED = "is refused by the option `hosts`"

_ENTRY = re.compile(rf"({PUBLIC})?(\*\.)?(\[[^\]]+\]|[^:/\[\]]+)(?::([0-9]{{1,5}}))?")
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?![0-9]+$|0x[0-9a-f]*$)[a-z0-9_-]{1,63}")
"""A resolver takes a name that ends in a number for an address, as it does `127.1`."""
_NAT64 = ip_network("64:ff9b::/96")
_FORM = "Write a name with or without a port, such as docs.example.org, *.example.net or localhost:8080"


def address_in(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def plain_name(given: str) -> str:
    """The one spelling of a name or an address. Raises `ValueError` if it is neither."""
    if (address := address_in(given)) and "%" not in given:
        return str(address)
    name = given.removesuffix(".").encode("idna").decode().lower()
    if len(name) > MAX_NAME or not _NAME.fullmatch(name):
        raise ValueError(f"{given!r:.300} is not the name or the address of a host")
    return name


def authority(name: str, port: int | None) -> str:
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


class Entry(NamedTuple):
    name: str
    port: int | None
    """None is every port."""
    wildcard: bool
    """It stands for the names below `name`, and not for `name` itself."""
    public: bool
    """It leads to public addresses only. A wildcard does, and so does a name that a wildcard has let through."""

    @classmethod
    def parse(cls, text: str) -> "Entry":
        try:
            if not (found := _ENTRY.fullmatch(text.strip())):
                raise ValueError(text)
            name, port = plain_name(found[3].strip("[]")), int(found[4]) if found[4] else None
            if (found[2] and address_in(name)) or not (port is None or 0 < port < 65536):
                raise ValueError(text)
        except ValueError:
            raise ValueError(f"{text!r:.300} is not a host. {_FORM}") from None
        if address_in(name) and (kind := barred(name, public=False)):
            raise ValueError(f"{name} is {kind}, which no run may reach")
        return cls(name, port, bool(found[2]), bool(found[1] or found[2]))

    def __str__(self) -> str:
        return ("*." if self.wildcard else PUBLIC * self.public) + authority(self.name, self.port)

    def names(self, name: str) -> bool:
        return name.endswith(f".{self.name}") if self.wildcard else name == self.name

    def within(self, bound: "Entry") -> "Entry | None":
        """What both allow."""
        if self.port and bound.port and self.port != bound.port:
            return None
        for narrow, wide in ((self, bound), (bound, self)):
            same = (narrow.name, narrow.wildcard) == (wide.name, wide.wildcard)
            if same or (wide.wildcard and wide.names(narrow.name)):
                return narrow._replace(port=self.port or bound.port, public=self.public or bound.public)
        return None


def check_hosts(given: list[str]) -> list[str]:
    if len(given) > MAX_HOSTS:
        raise ValueError(f"the limit is {MAX_HOSTS} hosts. A wildcard, such as *.example.net, stands for many")
    return list(dict.fromkeys(str(Entry.parse(each)) for each in given))


def common_hosts(*lists: Sequence[str] | None) -> tuple[str, ...] | None:
    """What every list allows. None is no list, and so no bound."""
    if not (given := [[Entry.parse(each) for each in hosts] for hosts in lists if hosts is not None]):
        return None
    common = given[0]
    for bounds in given[1:]:
        common = [*dict.fromkeys(both for each in common for bound in bounds if (both := each.within(bound)))]
    return tuple(map(str, common))


def matching(hosts: Iterable[str], name: str, port: int) -> list[Entry]:
    return [each for each in map(Entry.parse, hosts) if each.names(name) and each.port in (None, port)]


def barred(address: str, *, public: bool) -> str | None:
    """What kind of address it is, if a connection may not go there."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):  # one that carries an IPv4 address leads where that does
        ip = ip.ipv4_mapped or ip.sixtofour or (IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    if ip.is_link_local:
        return "a link-local address"
    if ip.is_unspecified or ip.is_multicast:
        return "not the address of one host"
    if public and (not ip.is_global or ip.is_reserved or (isinstance(ip, IPv6Address) and ip.is_site_local)):
        return "a private address"
    return None
