"""What a list of hosts allows, as decisions alone. Nothing here connects to anything."""

import pytest

from seams.domain.canonical_options import canonical
from seams.domain.compatibility import added_in
from seams.errors import InvalidInput
from seams.network import addresses
from seams.network.addresses import HostRefused, allowed_addresses
from seams.records.hosts import common_hosts, matching
from seams.records.options import JobSpec

PUBLIC = ["93.184.215.14", "2606:2800:21f::1", "64:ff9b::93.184.215.14"]
PRIVATE = ["127.0.0.1", "10.0.0.1", "192.168.1.1", "100.64.0.1", "::1", "fd00::1", "fec0::1", "::ffff:10.0.0.1"]
PRIVATE += ["64:ff9b::10.0.0.1", "2002:a00:1::", "::10.0.0.1"]
NEVER = ["169.254.1.1", "fe80::1", "fe80::1%lo", "::ffff:169.254.1.1", "64:ff9b::169.254.1.1", "0.0.0.0", "224.0.0.1"]


def job(hosts):
    return JobSpec.parse({"command": "true", "hosts": hosts})


@pytest.fixture
def resolver(monkeypatch):
    """Its names and their addresses. Looking up any other name fails the test."""
    names = {}
    monkeypatch.setattr(addresses, "look_up", lambda name, port: names[name])
    return names


def test_entries_get_one_spelling():
    given = [" Docs.Example.ORG. ", "docs.example.org", "*.Example.net:443", "[0::1]:80", "bücher.test", "10.0.0.1"]
    assert job(given).hosts == ["docs.example.org", "*.example.net:443", "[::1]:80", "xn--bcher-kva.test", "10.0.0.1"]


@pytest.mark.parametrize(
    "entry",
    [
        *("", "*", "*.", "a.*.test", "*a.test", "https://a.test", "a.test/path", "a b", "a..test", "a.test:0"),
        *("a.test:65536", "a.test:x", "::1", "127.1", "0x7f000001", "*.0.0.1", "*.10.0.0.1", "me@a.test", "a" * 64),
    ],
)
def test_what_is_no_host_is_refused_with_the_form_to_use(entry):
    with pytest.raises(InvalidInput, match=r"hosts: .* is not a host. Write a name"):
        job([entry])


def test_a_link_local_entry_and_too_many_are_refused():
    with pytest.raises(InvalidInput, match="link-local"):
        job(["169.254.1.1"])
    with pytest.raises(InvalidInput, match="the limit is 200 hosts"):
        job([f"h{number}.test" for number in range(201)])


def test_even_an_empty_list_is_left_to_workers_that_know_it_and_is_another_request():
    assert [added_in(job(hosts)) for hosts in (None, [], ["a.test"])] == [[], ["hosts"], ["hosts"]]
    assert canonical({"hosts": []}) != canonical({"hosts": None}) == canonical({})
    assert canonical({"hosts": ["a", "b"]}) == canonical({"hosts": ["b", "a"]})


@pytest.mark.parametrize(
    ("entry", "name", "port", "listed"),
    [
        ("a.test", "a.test", 8080, True),
        ("a.test", "b.a.test", 80, False),
        ("a.test:443", "a.test", 80, False),
        ("*.a.test", "c.b.a.test", 80, True),
        ("*.a.test", "a.test", 80, False),
        ("*.a.test", "ba.test", 80, False),
        ("*.a.test", "b.a.test.other.test", 80, False),
        ("localhost", "127.0.0.1", 80, False),
    ],
)
def test_which_names_an_entry_stands_for(entry, name, port, listed):
    assert bool(matching([entry], name, port)) is listed


@pytest.mark.parametrize("address", PUBLIC + PRIVATE + NEVER)
def test_an_exact_name_may_be_private_a_wildcards_may_not_and_neither_may_be_link_local(resolver, address):
    resolver["a.site.test"] = [address]
    for hosts, allowed in ((["a.site.test", "*.site.test"], PUBLIC + PRIVATE), (["*.site.test"], PUBLIC)):
        if address in allowed:
            assert allowed_addresses(hosts, "a.site.test", 443) == [address]
        else:
            with pytest.raises(HostRefused, match=r"a.site.test:443 is refused by the option `hosts`: it leads to"):
                allowed_addresses(hosts, "a.site.test", 443)


def test_of_several_addresses_only_the_allowed_are_used_and_an_unlisted_name_is_not_looked_up(resolver):
    resolver["a.site.test"] = [NEVER[0], PRIVATE[0], PUBLIC[0]]
    assert allowed_addresses(["*.site.test"], "a.site.test", 80) == [PUBLIC[0]]
    with pytest.raises(HostRefused, match=r"may reach only \*.site.test"):
        allowed_addresses(["*.site.test"], "other.test", 80)


@pytest.mark.parametrize(
    ("one", "other", "common"),
    [
        (["a.test", "b.test"], ["a.test", "c.test"], ("a.test",)),
        (["a.test"], ["a.test:443"], ("a.test:443",)),
        (["a.test:80"], ["a.test:443"], ()),
        (["*.test"], ["*.a.test:443"], ("*.a.test:443",)),
        (["*.a.test"], ["a.test"], ()),
        (["*.test"], ["a.test"], ("public/a.test",)),
        (["a.test"], None, ("a.test",)),
        (["a.test"], [], ()),
        (None, None, None),
    ],
)
def test_two_lists_allow_only_what_both_do(one, other, common):
    assert common_hosts(one, other) == common_hosts(other, one) == common


def test_naming_a_wildcards_match_exactly_does_not_make_it_private(resolver):
    resolver["db.site.test"] = [PRIVATE[1]]
    narrowed = job(list(common_hosts(["db.site.test"], ["*.site.test"]))).hosts
    with pytest.raises(HostRefused, match="a private address"):
        allowed_addresses(common_hosts(narrowed, ["db.site.test"]), "db.site.test", 80)
